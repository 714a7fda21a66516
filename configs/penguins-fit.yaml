# knncli fit sample_data/penguins-train.csv -c configs/penguins-fit.yaml
target: species
id: id
ignore: [island]
k: 7
weights: distance
output: model.npz
