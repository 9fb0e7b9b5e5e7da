title: "EIVRN Table 1: both decoders and the baselines, after XE and after SCST"
variants:
  - updown
  - transformer
  - eivrn-lstm
  - eivrn-transformer
  - updown-scst
  - transformer-scst
  - eivrn-lstm-scst
  - eivrn-transformer-scst
label_percents: [100]
control: updown
switches: {scst: scst.enabled}
# Song and Zhou 2021, Table 1.
published:
  - {variant: updown-scst, label_percent: 100, scores: {bleu4: 36.3, cider: 120.1, meteor: 27.7, rouge_l: 56.9, spice: 21.4}}
  - {variant: eivrn-lstm-scst, label_percent: 100, scores: {bleu4: 38.9, cider: 129.6, meteor: 28.9, rouge_l: 58.7, spice: 22.4}}
  - {variant: eivrn-transformer-scst, label_percent: 100, scores: {bleu4: 39.4, cider: 131.9, meteor: 29.3, rouge_l: 59.1, spice: 22.8}}
