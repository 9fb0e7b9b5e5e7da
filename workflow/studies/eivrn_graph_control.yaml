title: "Does the graph help? Gated GCN with its edges shuffled"
variants: [evrn, evrn-shuffled]
label_percents: [100]
control: evrn
switches: {shuffled: model.shuffle_edges}
