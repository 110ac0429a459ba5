# The first paper's methods on Bark-101 (Ratajczak and co-authors, 2019), at full size. It needs a GPU.
# PATH holds train.txt and test.txt, the official split. The paper links to this set but describes BarkNet, so its
# figures stand in barknet.yaml.
# It makes about 2.3 million training passes, which is 10 minutes on a card that trains 4,000 images/s.
#
#     augray run sweeps/bark101.yaml --data PATH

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
