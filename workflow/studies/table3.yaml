title: "SGCL Table 3: the context projector"
variants: [sgcl-no-projector, sgcl]
label_percents: [1, 5, 10, 20, 30]
control: sgcl-no-projector
switches: {projector: contrast.projector}
# Zhang et al. 2022, Table 3.
published:
  - {variant: sgcl-no-projector, label_percent: 1, scores: {bleu4: 14.3, cider: 39.5, meteor: 15.9, rouge_l: 40.3, spice: 9.2}}
  - {variant: sgcl-no-projector, label_percent: 5, scores: {bleu4: 25.0, cider: 75.1, meteor: 22.2, rouge_l: 49.7, spice: 15.3}}
  - {variant: sgcl-no-projector, label_percent: 10, scores: {bleu4: 28.1, cider: 81.4, meteor: 22.8, rouge_l: 50.1, spice: 16.4}}
  - {variant: sgcl-no-projector, label_percent: 20, scores: {bleu4: 29.4, cider: 98.4, meteor: 24.1, rouge_l: 50.3, spice: 17.2}}
  - {variant: sgcl-no-projector, label_percent: 30, scores: {bleu4: 31.5, cider: 104.2, meteor: 24.0, rouge_l: 50.7, spice: 18.6}}
  - {variant: sgcl, label_percent: 1, scores: {bleu4: 20.2, cider: 55.0, meteor: 20.0, rouge_l: 47.9, spice: 13.5}}
  - {variant: sgcl, label_percent: 5, scores: {bleu4: 29.1, cider: 84.9, meteor: 24.2, rouge_l: 52.6, spice: 17.6}}
  - {variant: sgcl, label_percent: 10, scores: {bleu4: 31.3, cider: 94.6, meteor: 25.6, rouge_l: 54.2, spice: 19.0}}
  - {variant: sgcl, label_percent: 20, scores: {bleu4: 33.9, cider: 108.0, meteor: 26.9, rouge_l: 55.5, spice: 20.2}}
  - {variant: sgcl, label_percent: 30, scores: {bleu4: 34.5, cider: 111.8, meteor: 27.3, rouge_l: 56.0, spice: 20.7}}
