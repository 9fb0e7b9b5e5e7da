title: "SGCL Table 1: augmentations"
variants: [c-gat, sgcl-none, sgcl-o, sgcl-n+o, sgcl-e+o, sgcl-a+o, sgcl]
label_percents: [1, 5, 10, 20, 30]
control: c-gat
switches:
  pretrained: contrast.enabled
  drop_nodes: contrast.drop_nodes
  drop_edges: contrast.drop_edges
  mask_attributes: contrast.mask_attributes
  mask_objects: contrast.mask_objects
# Zhang et al. 2022, Table 1: its first and last rows. The rows between hold typing errors.
published:
  - {variant: sgcl-none, label_percent: 1, scores: {bleu4: 18.2, cider: 47.7, meteor: 18.5, rouge_l: 46.3, spice: 11.9}}
  - {variant: sgcl-none, label_percent: 5, scores: {bleu4: 26.2, cider: 75.9, meteor: 22.2, rouge_l: 49.4, spice: 16.3}}
  - {variant: sgcl-none, label_percent: 10, scores: {bleu4: 28.2, cider: 85.5, meteor: 23.1, rouge_l: 50.7, spice: 17.2}}
  - {variant: sgcl-none, label_percent: 20, scores: {bleu4: 31.9, cider: 102.7, meteor: 24.8, rouge_l: 53.3, spice: 18.4}}
  - {variant: sgcl-none, label_percent: 30, scores: {bleu4: 32.7, cider: 107.1, meteor: 25.3, rouge_l: 53.7, spice: 19.0}}
  - {variant: sgcl, label_percent: 1, scores: {bleu4: 20.2, cider: 55.0, meteor: 20.0, rouge_l: 47.9, spice: 13.5}}
  - {variant: sgcl, label_percent: 5, scores: {bleu4: 29.1, cider: 84.9, meteor: 24.2, rouge_l: 52.6, spice: 17.6}}
  - {variant: sgcl, label_percent: 10, scores: {bleu4: 31.3, cider: 94.6, meteor: 25.6, rouge_l: 54.2, spice: 19.0}}
  - {variant: sgcl, label_percent: 20, scores: {bleu4: 33.9, cider: 108.0, meteor: 26.9, rouge_l: 55.5, spice: 20.2}}
  - {variant: sgcl, label_percent: 30, scores: {bleu4: 34.5, cider: 111.8, meteor: 27.3, rouge_l: 56.0, spice: 20.7}}
