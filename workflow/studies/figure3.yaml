title: "SGCL Figure 3: scores against the share of labels"
variants: [updown, c-gat, transformer, eivrn-lstm, eivrn-transformer, sgcl]
label_percents: [1, 5, 10, 15, 20, 25, 30]
control: c-gat
