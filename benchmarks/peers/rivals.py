"""The scikit-learn models that `fit --tune` is compared with."""

from sklearn import ensemble, neighbors
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler


def _pipeline(model):
    numbers = Pipeline([("fill", SimpleImputer(strategy="median")), ("scale", "passthrough")])
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = [
        ("numbers", numbers, make_column_selector(dtype_include="number")),
        ("categories", categories, make_column_selector(dtype_exclude="number")),
    ]
    return Pipeline([("columns", ColumnTransformer(columns)), ("model", model)])


def rivals(regression):
    kind = "Regressor" if regression else "Classifier"
    knn = getattr(neighbors, f"KNeighbors{kind}")
    grid = {
        "columns__numbers__scale": ["passthrough", MinMaxScaler(), StandardScaler()],
        "model__n_neighbors": [1, 3, 5, 9, 15, 25],
        "model__weights": ["uniform", "distance"],
        "model__p": [1, 2],
    }
    scoring = "neg_root_mean_squared_error" if regression else "accuracy"
    return {
        "default kNN": _pipeline(knn()),
        "grid kNN": GridSearchCV(
            _pipeline(knn(algorithm="brute")), grid, scoring=scoring, cv=3, n_jobs=-1
        ),
        "boosting": _pipeline(
            getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0, early_stopping=False)
        ),
    }
