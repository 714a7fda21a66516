"""The few lines of pandas and scikit-learn that people would write instead of using knncli."""

import sys

import joblib
import pandas as pd

command, data, *flags = sys.argv[1:]
frame = (
    pd.read_parquet(data)
    if data.endswith(".parquet")
    else pd.read_csv(sys.stdin if data == "-" else data)
)
features = frame.drop(columns="y")

if command == "fit":
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

    scaler = MinMaxScaler()
    if len(features.select_dtypes(exclude="number").columns):
        scaler = make_column_transformer(
            (scaler, make_column_selector(dtype_include="number")),
            remainder=make_pipeline(OneHotEncoder(handle_unknown="ignore")),
        ).set_params(transformer_weights={"remainder": 0.5**0.5})
    joblib.dump(
        make_pipeline(scaler, KNeighborsClassifier(n_jobs=-1)).fit(features, frame.y),
        "model.joblib",
    )
elif command == "evaluate":
    from sklearn.metrics import classification_report

    print(classification_report(frame.y, joblib.load("model.joblib").predict(features)))
else:
    model = joblib.load("model.joblib")
    scored = frame if "--keep-all" in flags else pd.DataFrame()
    if "--proba" in flags:
        shares = model.predict_proba(features)
        scored["prediction"] = model.classes_[shares.argmax(axis=1)]
        scored[[f"proba_{label}" for label in model.classes_]] = shares
    else:
        scored["prediction"] = model.predict(features)
    scored.to_csv("theirs.csv", index=False)
