# knncli cv sample_data/diabetes.csv -c configs/diabetes-cv.yaml
target: progression
task: regression
k: 1..30
weights: [uniform, distance]
max:
  rmse: 60
