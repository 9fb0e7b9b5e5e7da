# `snakemake --cores 8 results/model` trains this variant and exports it.
export: {variant: best}

detector: {kind: detr, short_side: 320, min_regions: 10, max_regions: 16}

# `results/report.html` compares it with the papers' models, which take the settings below.
# Without relations.annotations, their scene graphs come from the boxes' geometry.
report: {studies: [comparison]}
studies:
  comparison:
    title: The best recipe against the papers' models
    variants: [best, sgcl, updown]
    label_percents: [100]
    control: sgcl

words: {min_count: 2, max_length: 20}
relations: {max_edges: 16}
model: {hidden: 256, attention_size: 64, word_size: 128, graph_size: 64, width: 192, layers: 2, heads: 4}
contrast:
  projection: 128
  length: 8
  queue: 4096
  training: {epochs: 4, batch_size: 128, learning_rate: 0.001}
finetune:
  training:
    {epochs: 5, min_steps: 300, batch_size: 16, learning_rate: 0.006, rounds: 6, decay: 0.75, average: 0.97}
decoding: {validation_images: 500}
