title: "What each ingredient of the best recipe adds"
variants: [sgcl, sgcl-dino, updown, updown-dino, best-xe, best-labelled-only, best-no-penalty, best]
label_percents: [5]
control: sgcl-dino
