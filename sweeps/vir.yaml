# The first paper on the Virus Texture Dataset (Kylberg, Uppström and Sintorn, 2011), at full size. It needs a GPU.
# PATH is resampled-to-8bit/, flat or in class directories. The paper's folds are not published, so these are our own.
# It makes about 26 million training passes, which is 2 hours on a card that trains 4,000 images/s.
#
#     augray run sweeps/vir.yaml --data PATH

data:
  pattern: '^class-(?P<label>\d{3})-sample-\d{3}(-\w+)?\.\w+$'
folds: 10

methods: [none, app1, app2, app3, app4, app5, app9, app10, app11]
recipe: paper
model: resnet50.tv_in1k
size: 224
augment_size: 224

ensembles:
  EnsDA_all: [app1, app2, app3, app4, app5, app9, app10, app11]
  EnsDA_5: [app1, app2, app3, app4, app5]
  EnsBase: {method: app3, replicates: 11}
  EnsBase_5: {method: app3, replicates: 5}

# Accuracy in per cent: Nanni et al., J. Imaging 2021, 7, 254, Table 2.
published:
  none: 85.53
  app1: 87.00
  app2: 86.87
  app3: 87.80
  app4: 86.33
  app5: 86.00
  app9: 85.67
  app10: 84.20
  app11: 85.47
  EnsDA_all: 90.00
  EnsDA_5: 89.60
  EnsBase: 89.73
  EnsBase_5: 89.60
