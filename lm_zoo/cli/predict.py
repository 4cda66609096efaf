"""Fills masks, classifies, tags or answers: for one text, or for each in a file, in order.

lm-zoo predict --model=hf:google-bert/bert-base-uncased --text="Paris is the [MASK] of France."
lm-zoo predict --model=runs/reviews --data=new.csv
lm-zoo predict --model=runs/squad --text="Ada was born in 1815." --question="When?"
"""

from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, define_model, model_from, reading_from, texts_from
from lm_zoo.errors import require


def define_flags(values: flags.FlagValues) -> None:
    define_model(values)
    flags.DEFINE_string("text", None, "To fill, it has [MASK], or <mask>.", flag_values=values)
    flags.DEFINE_string(
        "second", None, "The other of a pair, or an answer to reward.", flag_values=values
    )
    flags.DEFINE_string("question", None, "About the text.", flag_values=values)
    flags.DEFINE_multi_string(
        "choice", [], "An answer to choose, twice or more.", flag_values=values
    )
    flags.DEFINE_string("data", None, "Texts: a line or a row each.", flag_values=values)
    flags.DEFINE_integer("top_k", 5, "Candidates for each of BERT's masks.", flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    require((values.text is None) == bool(values.data), "give --text or --data, and not both")
    require(None in (values.second, values.question), "give --second or --question, and not both")
    second = values.second if values.question is None else values.question
    require(
        not values.data or (second is None and not values.choice),
        "--second, --question and --choice go with --text; a file has them as columns",
    )
    model = model_from(values, overrides)
    if values.data and model.config.model.task_head != "none":
        predictions = model.predict_file(values.data, reading_from(model.config.data, overrides))
    else:
        texts = texts_from(values, overrides, "text")
        seconds, choices = (
            None if second is None else [second],
            [values.choice] * bool(values.choice),
        )
        predictions = model.predict(texts, seconds, choices=choices or None, top_k=values.top_k)
    for prediction in [] if values.json else predictions:
        print(_as_text(prediction))
    return {"predictions": predictions}


def _as_text(prediction: dict[str, Any]) -> str:
    """A line for each input; a filled text adds one for each mask."""
    if "entities" in prediction:
        return "\t".join(f"{x['text']} ({x['type']})" for x in prediction["entities"])
    if "text" not in prediction:
        found = next(prediction[key] for key in ("label", "answer", "value") if key in prediction)
        return " ".join(str(found).splitlines())
    masks = (
        ", ".join(f"{x['token']} {x['probability']:.3f}" for x in own)
        for own in prediction.get("masks", [])
    )
    return "\n  ".join([prediction["text"], *masks])
