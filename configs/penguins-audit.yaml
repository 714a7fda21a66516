# knncli audit sample_data/penguins-train.csv -c configs/penguins-audit.yaml
target: species
min:
  rows: 200
max:
  label_issues: 0.02
  duplicates: 0.01
  missing: 0.05
