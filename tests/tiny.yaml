# The demo at its smallest, with one study that uses every kind of training.
dataset:
  generate: {train: 150, val: 8, test: 12, annotated: 80}
words: {min_count: 1}
detector_training: {training: {epochs: 4}}
relations: {training: {epochs: 6, batch_size: 8}}
contrast: {training: {epochs: 3, batch_size: 16}}
masked: {training: {epochs: 3, batch_size: 16}}
finetune: {training: {epochs: 1, min_steps: 60}}
compute: {shards: 1}
export: {variant: sgcl, label_percent: 50}
report: {studies: [tiny], photographs: 6}
studies:
  tiny:
    title: <i>Tiny</i> & 50% $
    variants: [sgcl, eivrn-transformer-scst]
    label_percents: [20, 50]
    switches: {scst: scst.enabled}
