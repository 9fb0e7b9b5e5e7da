title: "SGCL Figure 4: output dropout in pre-training"
variants:
  [sgcl-dropout-10, sgcl-dropout-20, sgcl-dropout-30, sgcl-dropout-40, sgcl-dropout-50, sgcl-dropout-60]
label_percents: [1, 30]
control: sgcl-dropout-50
switches: {dropout: contrast.dropout}
x_axis: dropout
