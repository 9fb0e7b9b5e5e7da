title: "SGCL Table 2: loading and freezing word vectors"
variants: [sgcl-random-words, sgcl-unfrozen, sgcl]
label_percents: [1, 5, 10, 20, 30]
control: sgcl-random-words
switches: {loaded: model.pretrained_words, frozen: contrast.freeze_words}
# Zhang et al. 2022, Table 2.
published:
  - {variant: sgcl-random-words, label_percent: 1, scores: {bleu4: 19.8, cider: 54.1, meteor: 19.3, rouge_l: 47.0, spice: 13.0}}
  - {variant: sgcl-random-words, label_percent: 5, scores: {bleu4: 28.3, cider: 80.0, meteor: 23.6, rouge_l: 52.1, spice: 16.9}}
  - {variant: sgcl-random-words, label_percent: 10, scores: {bleu4: 33.5, cider: 91.7, meteor: 23.5, rouge_l: 52.9, spice: 17.5}}
  - {variant: sgcl-random-words, label_percent: 20, scores: {bleu4: 33.1, cider: 103.9, meteor: 26.4, rouge_l: 54.5, spice: 19.6}}
  - {variant: sgcl-random-words, label_percent: 30, scores: {bleu4: 33.9, cider: 107.3, meteor: 26.7, rouge_l: 55.1, spice: 20.2}}
  - {variant: sgcl-unfrozen, label_percent: 1, scores: {bleu4: 19.9, cider: 54.4, meteor: 19.6, rouge_l: 47.3, spice: 13.0}}
  - {variant: sgcl-unfrozen, label_percent: 5, scores: {bleu4: 28.3, cider: 79.8, meteor: 23.8, rouge_l: 52.3, spice: 17.1}}
  - {variant: sgcl-unfrozen, label_percent: 10, scores: {bleu4: 33.7, cider: 92.6, meteor: 23.6, rouge_l: 53.4, spice: 18.3}}
  - {variant: sgcl-unfrozen, label_percent: 20, scores: {bleu4: 33.5, cider: 105.5, meteor: 26.4, rouge_l: 55.1, spice: 20.0}}
  - {variant: sgcl-unfrozen, label_percent: 30, scores: {bleu4: 34.2, cider: 110.8, meteor: 26.9, rouge_l: 55.4, spice: 20.5}}
  - {variant: sgcl, label_percent: 1, scores: {bleu4: 20.2, cider: 55.0, meteor: 20.0, rouge_l: 47.9, spice: 13.5}}
  - {variant: sgcl, label_percent: 5, scores: {bleu4: 29.1, cider: 84.9, meteor: 24.2, rouge_l: 52.6, spice: 17.6}}
  - {variant: sgcl, label_percent: 10, scores: {bleu4: 31.3, cider: 94.6, meteor: 25.6, rouge_l: 54.2, spice: 19.0}}
  - {variant: sgcl, label_percent: 20, scores: {bleu4: 33.9, cider: 108.0, meteor: 26.9, rouge_l: 55.5, spice: 20.2}}
  - {variant: sgcl, label_percent: 30, scores: {bleu4: 34.5, cider: 111.8, meteor: 27.3, rouge_l: 56.0, spice: 20.7}}
