"""`surefit fit` and `surefit predict`."""

from dataclasses import replace
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from surefit.cli import sources, values
from surefit.cli.console import Recorded, check_outputs, plain_errors, progress
from surefit.options import (
    DataOptions,
    PathOptions,
    ShapeOptions,
    TuningOptions,
    declared,
    signed,
    taken,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text)


File = Annotated[
    str,
    Argument(metavar="FILE", help="CSV, Parquet, xlsx and more; a folder; - for standard input."),
]
Separator = Annotated[str | None, _option("CHAR", "Between cells, if not , ; | tabs or spaces.")]
Decimal = Annotated[str | None, _option("MARK", ". or , where the file leaves it in doubt.")]
TextEncoding = Annotated[str, _option("NAME", "Of a text file.")]
Sheet = Annotated[str | None, _option("NAME", "Of a workbook with several.")]
Header = Annotated[bool, Option(help="Without one, the columns are x0, x1 and so on.")]
Streaming = Annotated[
    bool | None, Option("--stream/--no-stream", help="Read in chunks; by default, if large.")
]
Scheduler = Annotated[str | None, _option("ADDRESS", "Of a Dask cluster that sees the files.")]
Strata = Annotated[str | None, _option("COLUMN", "For cox: each level has its own baseline.")]
Many = list[str] | None


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"surefit {version('surefit')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Ridge, lasso, MCP and SCAD regression, with the model chosen by its estimated risk."""


def _flags(function: Any) -> Any:
    """Give the command a flag for each of the library's options that declares one."""
    extra = []
    for one in declared(DataOptions, ShapeOptions, PathOptions, TuningOptions):
        if (flag := one.metadata["flag"]) is not None:
            kind = list[str] if flag.kind is list else flag.kind
            about = Option(*flag.names, metavar=flag.metavar or None, help=one.metadata["brief"])
            annotation = Annotated[kind | None if one.default is None else kind, about]  # type: ignore[valid-type]
            function.__annotations__[one.name] = annotation
            extra.append(
                Parameter(
                    one.name, Parameter.KEYWORD_ONLY, default=one.default, annotation=annotation
                )
            )
    return signed(function, extra)


@app.command(cls=Recorded)
@_flags
def fit(
    context: typer.Context,
    file: File,
    target: Annotated[
        str | None,
        _option("COLUMN", "The response, or several; for cox, the time.", "--target", "-t"),
    ] = None,
    formula: Annotated[
        str | None, _option("TEXT", "In place of --target, such as 'log(y) ~ bs(a, df=4) + b * c'.")
    ] = None,
    event: Annotated[
        str | None, _option("COLUMN", "For cox: 1 for an event, 0 if censored.")
    ] = None,
    start: Annotated[
        str | None, _option("COLUMN", "For cox: each row is at risk only after this time.")
    ] = None,
    theta: Annotated[float | None, _option("NUMBER", "For negative_binomial, if known.")] = None,
    power: Annotated[float | None, _option("NUMBER", "For tweedie, if known: 1 to 2.")] = None,
    delta: Annotated[float | None, _option("NUMBER", "For huber, if not 1.345 scales.")] = None,
    scale: Annotated[float | None, _option("NUMBER", "For huber: of the noise, if known.")] = None,
    penalty: Annotated[
        Many,
        _option(
            "NAMES",
            "auto (default), lasso, ridge, elasticnet, mcp, scad, relaxed, adaptive or none.",
        ),
    ] = None,
    l1_ratio: Annotated[float | None, _option("NUMBER", "From 0 (all ridge) to 1 (none).")] = None,
    mfdr: Annotated[
        float | None, _option("RATE", "Choose under this marginal FDR instead.")
    ] = None,
    lower: Annotated[Many, _option("X|NAME=X", "Least value of the coefficients.")] = None,
    upper: Annotated[Many, _option("X|NAME=X", "Greatest value of the coefficients.")] = None,
    inference: Annotated[bool | None, Option(help="Intervals and p-values.")] = None,
    stability: Annotated[bool | None, Option(help="Selection frequencies in refits.")] = None,
    validate: Annotated[
        bool, Option("--validate", help="Repeat the whole fit in outer folds.")
    ] = False,
    level: Annotated[float, _option("NUMBER", "Of the intervals.")] = 0.95,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: TextEncoding = "utf-8",
    sheet: Sheet = None,
    header: Header = True,
    stream: Streaming = None,
    scheduler: Scheduler = None,
    save: Annotated[Path | None, _option("FILE", "Write the model as JSON, for predict.")] = None,
    report: Annotated[Path | None, _option("FILE", "Write an HTML report.")] = None,
    coefficients: Annotated[Path | None, _option("FILE", "Write coefficients as CSV.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not the summary.")] = False,
    **options: Any,
) -> None:
    """Fit a table and choose a model. Lists are separated by commas."""
    with plain_errors(context):
        with progress() as step:
            from surefit.checks import as_positive
            from surefit.cli.choosing import Rule, penalties
            from surefit.errors import InputError
            from surefit.io.writing import write_text
            from surefit.report import summary

            check_outputs(sources.inputs(file), save=save, report=report, coefficients=coefficients)
            y = values.response(target, event, start, formula)
            rule = Rule(taken(TuningOptions, options), taken(ShapeOptions, options), mfdr, formula)
            if coefficients and not rule.is_linear:
                raise InputError("--coefficients is for a linear model. With --terms, use --save.")
            path = values.path_options(taken(PathOptions, options), lower, upper)
            level = as_positive("--level", level, below=1)
            compared = penalties(values.items(penalty), l1_ratio)
            roles = taken(DataOptions, options)
            given = {"theta": theta, "power": power, "delta": delta, "scale": scale}
            roles = replace(roles, family=values.family(roles.family or (start and "cox"), given))
            step("Reading")
            text = values.as_written(roles)
            reading = sources.reading(
                [target] if target else [], text, separator, decimal, encoding, sheet, header
            )
            is_refitted = validate or stability
            needs_rows = (lambda _: True) if is_refitted else partial(rule.needs_rows, y, roles)
            data, table = sources.opened(file, reading, stream, scheduler, step, needs_rows)
            if data is table:
                step(f"Fitting {len(table):,} rows (the first run also compiles the solver)")
            roles = values.data_options(roles, table.match)
            rule = replace(rule, shapes=values.shape_options(rule.shapes, table.match))
            if target and event is None and len(targets := values.items([target], table.match)) > 1:
                y, roles = tuple(targets), replace(roles, family=roles.family or "gaussian")
            is_uneven = (
                data is not table
                and rule.is_default
                and not formula
                and sources.is_uneven(table, y, roles)
            )
            model = rule.fit(data, y, compared, is_uneven, **vars(roles), **vars(path))
            step("Validating" if validate else "Writing")
            found = model.validate(seed=rule.tuning.seed) if validate else None
            step("Writing")
            if save:
                model.save(save)
            if coefficients:
                write_text(coefficients, summary.coefficients_csv(model))
            if report:
                model.report(report, inference=inference, stability=stability, level=level)
            parts: Any = {
                "inference": bool(inference),
                "stability": bool(stability),
                "level": level,
            }
            if as_json:
                shown = summary.as_json_text(model, **parts, validation=found)
            else:
                shown = model.summary(**parts) + (f"\n\n{found}" if found else "")
        print(shown)


@app.command()
def predict(
    model_file: Annotated[str, Argument(metavar="MODEL", help="Written by fit --save.")],
    file: File,
    output: Annotated[Path | None, _option("FILE", "Write the CSV here.", "--output", "-o")] = None,
    kind: Annotated[
        str | None, _option("NAME", "mean, linear, class, median, survival or hazard.", "--type")
    ] = None,
    times: Annotated[Many, _option("NUMBERS", "For cox: survival at these times.")] = None,
    threshold: Annotated[float | None, _option("NUMBER", "For --type class, if not 0.5.")] = None,
    interval: Annotated[
        float | None, _option("LEVEL", "Add a prediction interval, such as 0.9.")
    ] = None,
    strata: Strata = None,
    start: Annotated[
        str | None, _option("COLUMN", "For cox: given no event by the time in this column.")
    ] = None,
    stop: Annotated[
        str | None, _option("COLUMN", "For cox: with no hazard after the time in this column.")
    ] = None,
    keep: Annotated[Many, _option("COLUMNS", "Copy these to the output, such as an id.")] = None,
    missing: Annotated[
        str | None, _option("HOW", "impute, error, or drop for an empty prediction.")
    ] = None,
    unseen: Annotated[str | None, _option("HOW", "A new level: average or error.")] = None,
    offset: Annotated[str | None, _option("COLUMN", "If not the one named in the fit.")] = None,
    exposure: Annotated[str | None, _option("COLUMN", "If not the one named in the fit.")] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: TextEncoding = "utf-8",
    sheet: Sheet = None,
    header: Header = True,
    stream: Streaming = None,
    scheduler: Scheduler = None,
) -> None:
    """Predict each row of a table. Columns are matched by name."""
    with plain_errors():
        from surefit.io.writing import atomic_output

        check_outputs([model_file, *sources.inputs(file)], output=output)
        with atomic_output(output) as sink, progress() as step:
            from surefit.cli.predictions import CsvPredictor
            from surefit.design.doubts import Doubts
            from surefit.model import load
            from surefit.report.summary import as_csv

            model = load(model_file)
            columns = model.source.encoding.columns if model.source.encoding else ()
            text = [*(one.name for one in columns if one.levels), *values.items(keep)]
            formula = model.source.formula
            text += [one.name for one in formula.categories] if formula else []
            text += filter(None, [strata or model.source.strata])
            given = {
                "offset": offset, "exposure": exposure, "missing": missing, "unseen": unseen,
                "strata": strata, "times": values.numbers("--times", times), "threshold": threshold,
                "start": start, "stop": stop,
            }  # fmt: skip
            options = {name: value for name, value in given.items() if value is not None}
            kind = kind or ("survival" if times else "mean")
            predictor = CsvPredictor(model, kind, options, level=interval)
            step("Reading")
            expected = formula.inputs if formula else [one.name for one in columns] or model.names
            reading = sources.reading(expected, text, separator, decimal, encoding, sheet, header)
            data, table = sources.opened(file, reading, stream, scheduler, step)
            kept = tuple(table.find(name) for name in values.items(keep, table.match))
            predictor = replace(predictor, kept=kept)
            sink.write(as_csv([*kept, *predictor.columns], ()))
            doubts = Doubts()
            for lines, more in [predictor(table)] if data is table else data.map(predictor):
                sink.write(lines)
                doubts.add(more)
            doubts.report(model.source.encoding)
