# The demo: `make demo`. It searches on one small backbone, and finds that flipped or turned digits hurt.
time_budget: 150s
recipe: probe
model: resnet18.tv_in1k
size: 32
augment_size: 32
folds: 3
