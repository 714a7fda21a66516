"""Gradient boosting with its defaults. As a script: `boosting fit|predict DATA [regression]`."""

import sys

import joblib
import pandas as pd


def with_categories(frame):
    texts = frame.select_dtypes(exclude="number").columns
    return frame.astype(dict.fromkeys(texts, "category"))


def scikit_learn(train, regression):
    from sklearn import ensemble

    model = getattr(ensemble, f"HistGradientBoosting{'Regressor' if regression else 'Classifier'}")
    return model(random_state=0).fit(with_categories(train.drop(columns="y")), train.y)


def scikit_learn_guess(train, test, regression):
    return scikit_learn(train, regression).predict(with_categories(test.drop(columns="y")))


def catboost_guess(train, test, regression):
    import catboost

    texts = list(train.drop(columns="y").select_dtypes(exclude="number"))
    known, new = (one.drop(columns="y").fillna(dict.fromkeys(texts, "")) for one in (train, test))
    model = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
    fitted = model(verbose=False, allow_writing_files=False).fit(known, train.y, cat_features=texts)
    return fitted.predict(new).ravel()


if __name__ == "__main__":
    command, data, *task = sys.argv[1:]
    frame = pd.read_csv(data)
    if command == "fit":
        joblib.dump(scikit_learn(frame, task == ["regression"]), "boosting.joblib")
    else:
        guess = joblib.load("boosting.joblib").predict(with_categories(frame.drop(columns="y")))
        pd.DataFrame({"prediction": guess}).to_csv("theirs.csv", index=False)
