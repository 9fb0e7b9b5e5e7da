title: "Few labels: the best recipe against the papers'"
variants: [updown, sgcl, best]
label_percents: [1, 5, 10]
seeds: [0, 1, 2]
control: sgcl
