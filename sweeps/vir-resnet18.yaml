# The first paper's ensembles of five on VIR, with fine-tuning, at a size for two cores.
#
#     augray run sweeps/vir-resnet18.yaml --data PATH

data:
  pattern: '^class-(?P<label>\d{3})-sample-\d{3}(-\w+)?\.\w+$'
folds: 3

methods: [none, app1, app2, app3, app4, app5]
recipe: # A plain fine-tune, so that the methods are the only augmentation.
  {name: fast, steps: 160, head: new, jitter: 0, averaging: 0, depth_decay: 1, frozen_depths: 0, label_smoothing: 0.1}
model: resnet18.tv_in1k
size: 48
ship: {rule: best}

ensembles:
  EnsDA_5: [app1, app2, app3, app4, app5]
  EnsBase_5: {method: app3, replicates: 5}

# Accuracy in per cent of ResNet-50s at 224 px: Nanni et al., J. Imaging 2021, 7, 254, Table 2.
published:
  none: 85.53
  app3: 87.80
  EnsDA_5: 89.60
  EnsBase_5: 89.60
