# The second paper's three experiments at a size for two cores, with mixup as a control.
# PATH holds train/ with 30% of CIFAR-10's training images, and test/ with the official test set.
#
#     augray run sweeps/cifar10-contour.yaml --data PATH

validation_fraction: 0.02
train_fraction: 0.08  # So few images that the steps below are 15 epochs, and the training loss converges.
methods:
  - none
  - contour
  - contour_mix
  - contour_pair
  - mixup: {copies: 1}
recipe: # A plain fine-tune, so that the methods are the only augmentation.
  {name: fast, steps: 600, head: new, jitter: 0, averaging: 0, depth_decay: 1, frozen_depths: 0, label_smoothing: 0.1}
model: resnet18.tv_in1k
size: 32

# Accuracy in per cent: Hwang and Kim, CMC 2023, 75(3). Those of none and contour follow from the gains that it states.
published:
  none: 74.43
  contour: 78.65
  contour_mix: 79.11
