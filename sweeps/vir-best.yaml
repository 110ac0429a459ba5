# VIR on two cores: probes on three backbones and a fine-tuned ConvNeXt, all trained and averaged on flips and turns.
#
#     augray run sweeps/vir-best.yaml --data PATH

data:
  pattern: '^class-(?P<label>\d{3})-sample-\d{3}(-\w+)?\.\w+$'
folds: 5
seed: 2031  # The settings below were chosen on the folds of other seeds.

recipe: probe
size: 112
baseline: false  # Every row is compared with the one `none`.
methods:
  - none: {model: convnext_tiny.fb_in22k}
  - fixed_views: {name: convnext, kind: dihedral, views: dihedral, model: convnext_tiny.fb_in22k}
  - fixed_views: {name: resnet, kind: dihedral, views: dihedral, model: resnet50.tv_in1k}
  - fixed_views: {name: dinov2, kind: dihedral, views: dihedral, model: vit_small_patch14_dinov2.lvd142m}
  - dihedral:
      name: tuned
      views: dihedral
      model: convnext_tiny.fb_in22k
      size: 64
      recipe: {name: fast, steps: 150}
ship:  # Named beforehand: 1,500 images are too few to choose well among members this close.
  members: [convnext:views, resnet:views, dinov2:views, tuned:views]

# Accuracy in per cent of fine-tuned ResNet-50s, on other folds: Nanni et al., J. Imaging 2021, 7, 254, Table 2.
published:
  none: 85.53
  shipped: 90.00
