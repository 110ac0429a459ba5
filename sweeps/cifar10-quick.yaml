# The second paper's 30% setting on two cores: a frozen ViT and a frozen ResNet-50, each with the paper's best method.
# PATH holds train/ with 30% of CIFAR-10's training images, and test/ with the official test set.
#
#     augray run sweeps/cifar10-quick.yaml --data PATH

validation_fraction: 0.1
recipe: probe
methods:
  - none: {name: vit/none, model: vit_small_patch16_224.augreg_in21k, size: 160}
  - none: {name: resnet/none, model: resnet50.tv_in1k, size: 112}
  - contour_mix: {name: vit/contour_mix, model: vit_small_patch16_224.augreg_in21k, size: 160}
  - contour_mix: {name: resnet/contour_mix, model: resnet50.tv_in1k, size: 112}
ship: {rule: greedy}  # The backbones are far apart, so they should not have equal shares.

# Accuracy in per cent of a fine-tuned ResNet: Hwang and Kim, CMC 2023, 75(3).
published:
  resnet/none: 74.43
  resnet/contour_mix: 79.11
