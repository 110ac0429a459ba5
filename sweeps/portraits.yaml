# The first paper on 927 portraits from six art movements (Liu and co-authors, 2021), at full size. It needs a GPU.
# We know of no download. PATH holds a directory for each movement.
# It makes about 19 million training passes, which is 1.3 hours on a card that trains 4,000 images/s.
#
#     augray run sweeps/portraits.yaml --data PATH

folds: 10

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
  none: 86.29
  app1: 87.05
  app2: 85.97
  app3: 87.05
  app4: 84.90
  app5: 86.41
  app6: 87.37
  app7: 88.13
  app8: 86.06
  app9: 86.19
  app10: 85.10
  app11: 86.71
  EnsDA_all: 89.21
  EnsDA_5: 88.56
  EnsBase: 87.58
  EnsBase_5: 87.48
