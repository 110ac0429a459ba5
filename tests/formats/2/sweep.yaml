format: 2
data:
  path: /tmp/digits
  rename: {}
  leave_out: []
  fit: squash
  near_copies: true
  skip_bad: false
methods:
- none
- none:
    name: tuned
    recipe: {name: fast, balanced: false, steps: 10, batch_size: 30, head: probe, optimizer: adamw, learning_rate: auto,
      head_factor: 5.0, depth_decay: 0.8, frozen_depths: 1, schedule: one_cycle, weight_decay: 0.05, label_smoothing: 0.0,
      jitter: 0.3, averaging: 0.75, cuda_graph: false}
    copies: 16
- app3:
    reading: code
    flip: 0.5
    zoom: [1.0, 1.0]
    degrees: [-10.0, 10.0]
    shift: [-5.0, 5.0]
    views: mirror_zoom
recipe:
  name: probe
  balanced: false
  depths: [1, 2, 3, 4]
  regularisation: auto
model: test_resnet.r160_in1k
size: 32
augment_size: 16
copies: 3
train_fraction: [1.0]
views: none
replicates: 1
code: []
repeats: 1
test_fraction: 0.0
validation_fraction: 0.15
seed: 0
metric: accuracy
ensembles: {}
ship:
  rule: sum
  members: ['app3:views', tuned]
published: {}
mlflow: {upload_images: false}
resources: {checkpoint_seconds: 120.0}
