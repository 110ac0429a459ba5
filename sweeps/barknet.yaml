# The first paper on BarkNet 1.0 (Carpentier, Giguère and Gaudreault, 2018), at full size. It needs GPUs.
# PATH holds a directory for each species. The paper gives no split; here each tree stays in one fold, which is harder than
# a split by image. Like BarkNet's authors, we leave out three rare species and the smallest images.
# It makes about 220 million training passes, which is 15 hours on a card that trains 4,000 images/s.
#
#     augray run sweeps/barknet.yaml --data PATH

data:
  pattern: '^(?P<group>\d+_(?P<label>[A-Z]{3}))_.*(?<!NAME)\.jpg$'  # A tree is its number and its species.
  leave_out: [ERB, PEG, PID]
  min_side: 224
folds: 5

methods: [none, app1, app2, app3, app4, app5, app6, app7, app8, app9, app10, app11]
recipe: paper
model: resnet50.tv_in1k
size: 224
augment_size: 224

ensembles:
  EnsDA_all: [app1, app2, app3, app4, app5, app6, app7, app8, app9, app10, app11]
  EnsDA_5: [app1, app2, app3, app4, app5]
  EnsBase: {method: app3, replicates: 11}
  EnsBase_5: {method: app3, replicates: 5}

# Accuracy in per cent: Nanni et al., J. Imaging 2021, 7, 254, Table 2.
published:
  none: 87.48
  app1: 89.60
  app2: 90.17
  app3: 89.45
  app4: 87.91
  app5: 87.61
  app6: 88.63
  app7: 89.28
  app8: 87.29
  app9: 88.86
  app10: 86.39
  app11: 89.20
  EnsDA_all: 91.27
  EnsDA_5: 91.01
  EnsBase: 90.67
  EnsBase_5: 90.66
