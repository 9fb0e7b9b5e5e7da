title: "Does the graph help? SGCL and C-GAT with their edges shuffled"
variants: [sgcl, sgcl-shuffled, c-gat, c-gat-shuffled, updown]
label_percents: [5, 30]
control: sgcl
switches: {pretrained: contrast.enabled, shuffled: model.shuffle_edges}
