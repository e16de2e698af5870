"""The plugin's function."""

from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress
from oct_studio.learn.cards import model_folder, model_version
from oct_studio.learn.device import choose_device, why_not_gpu
from oct_studio.plugin.contract import Result, each_scan
from oct_studio_plugins.segment.model import TASK, label_with, load_model
from oct_studio_plugins.segment.parameters import Parameters
from oct_studio_plugins.segment.result import Segmentation
from oct_studio_plugins.segment.specialists import Specialists, network_for


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    """Label every scan of an exam. The exam itself is not changed."""
    device = choose_device(parameters.device)
    model, card = load_model(parameters.model, device)
    version = model_version(model_folder(TASK, parameters.model))
    label_sets = {index: label_with(model, scan, part) for index, scan, part in each_scan(exam, progress)}
    for labels in label_sets.values():
        labels.author, labels.note, labels.version = card.name, card.summary, version
    flags = [labels.gradable for labels in label_sets.values()]
    gradable = float(sum(flag.sum() for flag in flags) / sum(flag.size for flag in flags))
    retrained = None
    if isinstance(model, Specialists):
        retrained = all(network_for(model, scan) is not model.general for scan in exam.scans)
    record = Segmentation(card.name, device.type, round(gradable, 4), retrained)
    fallback = why_not_gpu() if parameters.device == "auto" else ""
    return Result(label_sets, record=record, message=f"{record.summary} {fallback}".strip())
