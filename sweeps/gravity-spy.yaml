# The first paper on Gravity Spy v1.0 (Bahaadini and co-authors, 2018), at full size, on the official split.
# It needs GPUs. PATH holds the metadata table and, at any depth, the unpacked pictures. Each of a glitch's four views is
# scored as an image; `group_accuracy` in results.csv is the score per glitch.
# It makes about 50 million training passes, which is 3.5 hours on a card that trains 4,000 images/s.
#
#     augray run sweeps/gravity-spy.yaml --data PATH

data:
  pattern: '^[HL]1_(?P<id>[^_]+)_spectrogram_[\d.]+\.png$'
  path_column: gravityspy_id
  label_column: label
  group_column: gravityspy_id
  fold_column: sample_type
  region: [105, 66, 671, 532]  # The plot, without its axes and colour bar.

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
  none: 97.66
  app1: 97.83
  app2: 98.08
  app3: 97.99
  app4: 97.74
  app5: 97.83
  app6: 98.08
  app7: 97.99
  app8: 97.74
  app9: 98.24
  app10: 98.41
  app11: 97.91
  EnsDA_all: 98.33
  EnsDA_5: 98.08
  EnsBase: 98.16
  EnsBase_5: 97.99
