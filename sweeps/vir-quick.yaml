# VIR on two cores in minutes: two frozen backbones, each without and with flips and quarter turns.
# A virus has no up or down, so predictions are averaged over the same eight views.
#
#     augray run sweeps/vir-quick.yaml --data PATH

data:
  pattern: '^class-(?P<label>\d{3})-sample-\d{3}(-\w+)?\.\w+$'
folds: 10
seed: 2029  # The settings below were chosen on the folds of other seeds.

recipe: probe
size: 112
views: dihedral
methods:
  - none: {name: resnet/none, model: resnet50.tv_in1k}
  - none: {name: convnext/none, model: convnext_tiny.fb_in22k}
  - dihedral: {name: resnet/dihedral, model: resnet50.tv_in1k}
  - dihedral: {name: convnext/dihedral, model: convnext_tiny.fb_in22k}

# Accuracy in per cent of fine-tuned ResNet-50s, on other folds: Nanni et al., J. Imaging 2021, 7, 254, Table 2.
published:
  resnet/none: 85.53
  shipped: 90.00
