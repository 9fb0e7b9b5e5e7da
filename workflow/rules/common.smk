# How a rule finds its inputs and calls its function. scenecap.planning decides the rest.

import atexit
import os
import re
import shlex
import sys

from snakemake_interface_executor_plugins.settings import DeploymentMethod

from scenecap.config import NAME
from scenecap.files import PACKAGE
from scenecap.planning.orders import Orders, package_path

IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
ENVIRONMENT = str(PACKAGE.resolve() / "envs" / f"{os.environ.get('SCENECAP_ENV', 'cpu')}.yaml")
PYTHON = f"PYTHONPATH={package_path()} python" if IN_CONDA else shlex.quote(sys.executable)
DEMO_NOTICE = """
These are demo figures, from drawn scenes: they show that the workflow runs, not how well the
methods caption photographs. For real data, add --configfile workflow/presets/flickr8k.yaml or
coco.yaml. For your own photographs, see `scenecap init --help`."""

orders = Orders(config, check_tools=not (IN_CONDA or workflow.output_settings.dryrun))
settings = orders.config
THREADS = settings.compute.threads

if workflow.resource_settings.nodes is None and workflow.resource_settings.cores:
    # Not on a cluster. More jobs than real cores would only thrash.
    real_cores = len(os.sched_getaffinity(0))
    workflow.register_resource("_cores", min(workflow.resource_settings.cores, real_cores))


wildcard_constraints:
    job="[^/]+",
    part=r"\d+-of-\d+",
    study="|".join(map(re.escape, settings.studies)),
    variant=NAME,
    percent=r"\d+(\.\d+)?",
    seed=r"\d+",


def needs(stage):
    """A digest covers a job's inputs, so their times of change say nothing."""
    return lambda wildcards: ancient(orders.inputs(stage, wildcards.job))


def parts(stage):
    return lambda wildcards: ancient(orders.parts(stage, wildcards.job))


def planned(view, wildcards):
    kinds = {"study": str, "variant": str, "percent": float, "seed": int}
    return orders.plan(
        view, *(kinds[key](wildcards[key]) for key in kinds if key in wildcards.keys())
    )


def shows(view):
    return lambda wildcards: orders.view_inputs(planned(view, wildcards))


def order_for(view):
    return lambda wildcards: orders.path((job := planned(view, wildcards)).stage, job.name)


def call(function, stage=None, devices=0, sharded=False):
    order = orders.path(stage, "{wildcards.job}") if stage else "{params.order:q}"
    options = f"--log {{log:q}} --threads {{threads}} --devices {devices}"
    part = " --part {wildcards.part}" if sharded else ""
    return f"{PYTHON} -m scenecap.runner {function} {order} {options}{part}"
