# The second paper on CIFAR-10 (Krizhevsky, 2009), at full size, scored on the official test images. It needs GPUs.
# The paper states neither the ResNet's depth nor the input size. Contours are found at 32 px, before any upscaling.
# It makes about 40 million training passes, which is 3 hours on a card that trains 4,000 images/s.
#
#     augray run sweeps/cifar10.yaml [--data FOLDER_WITH_TRAIN_AND_TEST]

data: cifar10
validation_fraction: 0.02  # The fractions below are of the other 49,000 images.
train_fraction: [0.7, 0.5, 0.3]

methods:
  - none
  - contour
  - contour_mix: {ratio: [0.7, 0.5]}
  - contour_pair: {ratio: [0.7, 0.5]}
recipe: {name: paper, optimizer: adam, learning_rate: 1e-4, head_factor: 1, weight_decay: 0, epochs: 50, batch_size: 32}
model: resnet50.tv_in1k
size: 32

# Accuracy in per cent: Hwang and Kim, CMC 2023, 75(3). Those of none and contour follow from the gains that it states.
published:
  none@70%: 80.50
  contour@70%: 82.42
  contour_mix(ratio=0.7)@70%: 85.14
  contour_mix(ratio=0.5)@70%: 84.87
  contour_mix(ratio=0.7)@50%: 80.72
  contour_mix(ratio=0.5)@50%: 80.46
  none@30%: 74.43
  contour@30%: 78.65
  contour_mix(ratio=0.7)@30%: 79.11
  contour_mix(ratio=0.5)@30%: 79.05
