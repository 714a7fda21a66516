"""Choose k and weights with GridSearchCV, and print the best accuracy."""

import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler

frame = pd.read_csv("train.csv")
pipeline = Pipeline([("scale", MinMaxScaler()), ("knn", KNeighborsClassifier())])
grid = {"knn__n_neighbors": range(1, 31), "knn__weights": ["uniform", "distance"]}
folds = StratifiedKFold(5, shuffle=True, random_state=0)
search = GridSearchCV(pipeline, grid, cv=folds, n_jobs=-1, refit=False)
print(search.fit(frame.drop(columns="y"), frame.y).best_score_)
