title: "EIVRN Table 2: its parts, after SCST"
variants:
  [evrn-scst, ivrn-base-scst, ivrn-mrm-scst, ivrn-mim-scst, ivrn-scst, eivrn-added-scst, eivrn-lstm-scst]
label_percents: [100]
control: eivrn-lstm-scst
switches: {reader: model.reader, mrm: masked.mrm, mim: masked.mim}
# Song and Zhou 2021, Table 2.
published:
  - {variant: evrn-scst, label_percent: 100, scores: {bleu4: 37.9, cider: 127.1, meteor: 28.2, rouge_l: 58.0, spice: 21.8}}
  - {variant: ivrn-base-scst, label_percent: 100, scores: {bleu4: 38.2, cider: 127.9, meteor: 28.3, rouge_l: 58.2, spice: 22.0}}
  - {variant: ivrn-mrm-scst, label_percent: 100, scores: {bleu4: 38.3, cider: 128.1, meteor: 28.3, rouge_l: 58.3, spice: 22.1}}
  - {variant: ivrn-mim-scst, label_percent: 100, scores: {bleu4: 38.5, cider: 128.5, meteor: 28.5, rouge_l: 58.4, spice: 22.1}}
  - {variant: ivrn-scst, label_percent: 100, scores: {bleu4: 38.5, cider: 128.8, meteor: 28.6, rouge_l: 58.5, spice: 22.2}}
  - {variant: eivrn-added-scst, label_percent: 100, scores: {bleu4: 38.7, cider: 129.2, meteor: 28.7, rouge_l: 58.6, spice: 22.3}}
  - {variant: eivrn-lstm-scst, label_percent: 100, scores: {bleu4: 38.9, cider: 129.6, meteor: 28.9, rouge_l: 58.7, spice: 22.4}}
