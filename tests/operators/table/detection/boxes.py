"""By-name operators for object detection. The references work on one box at a time."""

import itertools
import math

import torch

from harness.accuracy import EXACT, NARROW_SUMS, SUMS
from harness.dtypes import F16, F32, F64, I32, U8
from harness.entries import faults, op, refused
from harness.library import NOT_BUILT
from harness.reference import pulled_back
from harness.tensors import host

npu = torch.ops.npu
TAKEN = (F32, F16)
NORMS = {"means": [0.25, 0.0, -0.5, 0.125], "stds": [0.5, 0.25, 2.0, 1.0]}
UNIT_WEIGHTS = {"weight": [1.0] * 5}


def corners(make, *shape):
    """Boxes [..., 4] that often overlap."""
    low = make((*shape, 2), low=0, high=6)
    return torch.cat([low, low + make((*shape, 2), low=2, high=8)], -1)


def with_angles(make, boxes, most=170):
    return torch.cat([boxes, make((*boxes.shape[:-1], 1), low=-most, high=most)], -1)


def centered(boxes, margin=0):
    return (boxes[..., :2] + boxes[..., 2:4]) / 2, boxes[..., 2:4] - boxes[..., :2] + margin


def deltas(anchors, boxes, margin):
    (origin, unit), (center, size) = centered(anchors, margin), centered(boxes, margin)
    return torch.cat([(center - origin) / unit, (size / unit).log()], -1)


def moved(anchors, changes, margin):
    origin, unit = centered(anchors, margin)
    center, size = origin + unit * changes[..., :2], unit * changes[..., 2:4].exp() - margin
    return torch.cat([center - size / 2, center + size / 2], -1)


op(
    "BoundingBoxEncode",
    lambda anchors, boxes, means, stds: (
        (deltas(anchors, boxes, 1) - torch.tensor(means)) / torch.tensor(stds)
    ),
    lambda make: [(corners(make, count), corners(make, count), NORMS) for count in (7, 1)],
    TAKEN,
    accuracy=NARROW_SUMS,
    client=lambda anchors, boxes, means, stds: npu.npu_bounding_box_encode(anchors, boxes, *means, *stds),
)


def decoded(rois, changes, means, stds, max_shape, wh_ratio_clip):
    changes = changes * torch.tensor(stds) + torch.tensor(means)
    changes[:, 2:].clamp_(math.log(wh_ratio_clip), -math.log(wh_ratio_clip))
    return moved(rois, changes, 1).clamp(min=0).minimum(torch.tensor(max_shape[::-1] * 2) - 1)


op(
    "BoundingBoxDecode",
    decoded,
    lambda make: [(corners(make, 9), make((9, 4)), {**NORMS, "max_shape": [9, 12], "wh_ratio_clip": 0.25})],
    TAKEN,
    accuracy=SUMS,
    client=lambda rois, changes, means, stds, **limits: npu.npu_bounding_box_decode(
        rois, changes, *means, *stds, **limits
    ),
)


def yolo_targets(anchors, boxes, stride):
    (origin, unit), (center, size) = centered(anchors), centered(boxes)
    return torch.cat(
        [((center - origin) / stride[:, None] + 0.5).clamp(1e-6, 1 - 1e-6), (size / unit).log()], 1
    )


op(
    "YoloBoxesEncode",
    yolo_targets,
    lambda make: [(corners(make, 5), corners(make, 5), make.of([2, 8, 16, 4, 32], I32))],
    TAKEN,
    client="npu_yolo_boxes_encode",
)


def rotated_anchors(make):
    return with_angles(make, corners(make, 2, 3), most=60).mT.contiguous()


def slopes(boxes):
    return boxes[:, 4:].deg2rad().tan()


op(
    "RotatedBoxEncode",
    lambda anchors, boxes, **_: torch.cat(
        [deltas(anchors.mT, boxes.mT, 0).mT, slopes(boxes) - slopes(anchors)], 1
    ),
    lambda make: [(rotated_anchors(make), rotated_anchors(make), UNIT_WEIGHTS)],
    TAKEN,
    client=lambda *boxes, weight: npu.npu_rotated_box_encode(*boxes, torch.tensor(weight).npu()),
    bad=lambda make: [
        refused(
            "weight",
            *[rotated_anchors(make)] * 2,
            {"weight": [2.0] * 5},
            outputs=[make((2, 5, 3))],
            status=NOT_BUILT,
        )
    ],
)
op(
    "RotatedBoxDecode",
    lambda anchors, changes, **_: torch.cat(
        [moved(anchors.mT, changes.mT, 0).mT, (slopes(anchors) + changes[:, 4:]).atan().rad2deg()], 1
    ),
    lambda make: [(rotated_anchors(make), make((2, 5, 3)), UNIT_WEIGHTS)],
    TAKEN,
    client=lambda *boxes, weight: npu.npu_rotated_box_decode(*boxes, torch.tensor(weight).npu()),
)


def response_flags(boxes, featmap_size, strides, num_base_anchors):
    flags = torch.zeros(*featmap_size, num_base_anchors, dtype=U8)
    for x, y in centered(boxes)[0].tolist():
        flags[int(y // strides[1]), int(x // strides[0])] = 1
    return flags.flatten()


GRID = {"featmap_size": [4, 6], "strides": [2, 3], "num_base_anchors": 3}
op(
    "AnchorResponseFlags",
    response_flags,
    lambda make: [(corners(make, 6), GRID)],
    TAKEN,
    client=lambda boxes, **grid: npu.npu_anchor_response_flags(boxes, *grid.values()),
    bad=lambda make: [faults("gt_bboxes", corners(make, 2) + 100, GRID, outputs=[make((72,), U8)])],
)


def assignments(make):
    for assign_all, count in ((True, 3), (False, 3), (True, 2)):
        overlaps = (make((3, 12), low=0, high=1) * 4).round() / 4
        (best, box), (gt_best, anchor) = overlaps.max(0), overlaps.max(1)
        given = make((12,)), overlaps, make.mask((12,)).to(U8), best, box.int(), gt_best, anchor.int()
        limits = {"pos_iou_thr": 0.5, "min_pos_iou": 0.25, "gt_max_assign_all": assign_all}
        yield *given, make.of(count, I32), limits


def assigned(
    given, overlaps, flags, best, box, gt_best, anchor, count, pos_iou_thr, min_pos_iou, gt_max_assign_all
):
    result = torch.where((best > pos_iou_thr) & flags.bool(), box + 1, given)
    for each in range(count):
        own = (
            overlaps[each] == gt_best[each] if gt_max_assign_all else torch.arange(len(given)) == anchor[each]
        )
        result[own & flags.bool() & (gt_best[each] > min_pos_iou)] = each + 1
    return result


op(
    "GridAssignPositive",
    assigned,
    assignments,
    TAKEN,
    accuracy=EXACT,
    client=lambda *given, **limits: npu.npu_grid_assign_positive(*given[:-1], given[-1].item(), **limits),
)


def shared_area(a, b):
    return (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0).prod(-1)


def plain_iou(boxes, truths, mode, eps, shared_eps=0):
    widening = torch.tensor([0, 0, shared_eps, shared_eps])
    shared = shared_area(boxes + widening, truths[:, None] + widening)
    areas, true_areas = (centered(each, eps)[1].prod(-1) for each in (boxes, truths[:, None]))
    return shared / (true_areas if mode == "iof" else areas + true_areas - shared)


op(
    "Iou",
    plain_iou,
    lambda make: [
        (corners(make, 5), corners(make, 3), {"mode": mode, "eps": 0.01}) for mode in ("iou", "iof")
    ],
    (F16, F32),
    client=lambda *boxes, mode, **_: npu.npu_iou(*boxes, int(mode == "iof")),
    client_when=lambda boxes, *_, **__: boxes.dtype == F16,
)
op(
    "aclnnIou",
    lambda boxes, truths, mode, eps, _: plain_iou(boxes, truths, mode, eps, eps).T,
    lambda make: [(corners(make, 5), corners(make, 3), mode, 0.01, False) for mode in ("iou", "iof")],
    TAKEN,
    chips=("950", "910B"),
    bad=lambda make: [
        refused("aligned", *[corners(make, 2)] * 2, "iou", 0.0, True, make((2, 1)), status=NOT_BUILT)
    ],
    client=lambda boxes, truths, mode, *_: npu.npu_iou(boxes, truths, int(mode == "iof")).T,
)


def iou_score(kind, a, b, trans, is_cross):
    a, b = a.T[None], b.T[:, None] if is_cross else b.T[None]
    if trans:
        a, b = (torch.cat([x[..., :2] - x[..., 2:] / 2, x[..., :2] + x[..., 2:] / 2], -1) for x in (a, b))
    (center, size), (other_center, other_size) = centered(a), centered(b)
    union = size.prod(-1) + other_size.prod(-1) - shared_area(a, b)
    iou = shared_area(a, b) / union
    hull = a[..., 2:].maximum(b[..., 2:]) - a[..., :2].minimum(b[..., :2])
    if kind == "GIoU":
        return iou - 1 + union / hull.prod(-1)
    diou = iou - (center - other_center).square().sum(-1) / hull.square().sum(-1)
    mismatch = (2 / math.pi * (torch.atan2(*size.unbind(-1)) - torch.atan2(*other_size.unbind(-1)))) ** 2
    return diou if kind == "DIoU" else diou - mismatch * (mismatch / (1 - iou + mismatch)).detach()


def columns(make, count):
    return corners(make, count).T.contiguous()


def box_pairs(make):
    for trans, is_cross in itertools.product((True, False), repeat=2):
        yield columns(make, 9), columns(make, 4 if is_cross else 9), {"trans": trans, "is_cross": is_cross}


def weighted_pairs(make):
    for trans in (True, False):
        yield make((9,)), columns(make, 9), columns(make, 9), {"trans": trans, "is_cross": False}


def usual_form(*_, trans, is_cross):
    return trans and not is_cross


def iou_loss(kind, on_npu):
    def score(a, b, **form):
        result = iou_score(kind, a, b, **form)
        return (result, torch.zeros_like(result)) if kind == "CIoU" else result

    def slopes_of(function):
        return lambda dy, a, b, **form: pulled_back(lambda *pair: function(*pair, **form), dy, a, b)

    op(
        kind,
        score,
        box_pairs,
        (F32,),
        accuracy=SUMS,
        client=on_npu,
        client_when=None if kind != "GIoU" else usual_form,
    )
    op(
        f"{kind}Grad",
        slopes_of(lambda a, b, **form: iou_score(kind, a, b, **form)),
        weighted_pairs,
        (F32,),
        accuracy=SUMS,
        client=lambda dy, a, b, trans, is_cross: getattr(npu, f"npu_{kind.lower()}_backward")(
            dy[None], a, b, *([dy[None]] if kind == "CIoU" else []), trans, is_cross, 0
        ),
        client_when=usual_form,
    )


iou_loss("GIoU", lambda *boxes, **form: npu.npu_giou(*boxes, **form).T)
iou_loss("DIoU", "npu_diou")
iou_loss("CIoU", "npu_ciou")


def complete_iou(a, b, trans, is_cross, _):
    own, true = (torch.atan2(*(x[2:] if trans else x[2:] - x[:2])) for x in (a, b))
    return iou_score("CIoU", a, b, trans, is_cross), (true[:, None] if is_cross else true[None]) - own


def bad_complete_pairs(make):
    for fragment, is_cross, shape in ("isCross", True, (2, 2)), ("1024", False, (1, 2)):
        yield refused(
            fragment, columns(make, 2), columns(make, 2), True, is_cross, "iou", make(shape), make(shape)
        )


op(
    "aclnnCIoU",
    complete_iou,
    lambda make: [(columns(make, 1024), columns(make, 1024), True, False, "iou")],
    (F32,),
    accuracy=SUMS,
    chips=("950",),
    bad=bad_complete_pairs,
    client=lambda *arguments: npu._npu_ciou(*arguments[:4], 0, True),
).also_on("910B", samples=lambda make: ((a, b, *form.values(), "iou") for a, b, form in box_pairs(make)))


def outline(x, y, width, height, degrees):
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    return [
        complex(x, y) + turn * complex(i * width, j * height) / 2
        for i, j in ((1, 1), (-1, 1), (-1, -1), (1, -1))
    ]


def edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def cross(a, b):
    return (a.conjugate() * b).imag


def rotated_overlap(a, b):
    """Sutherland and Hodgman's clipping."""
    polygon = outline(*a)
    for start, end in edges(outline(*b)):
        kept = []
        for p, q in edges(polygon):
            side_p, side_q = cross(end - start, p - start), cross(end - start, q - start)
            kept += [p] if side_p >= 0 else []
            kept += [p + (q - p) * side_p / (side_p - side_q)] if side_p * side_q < 0 else []
        polygon = kept
    return sum(cross(p, q) for p, q in edges(polygon)) / 2


def rotated_iou(a, b):
    shared = rotated_overlap(a, b)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def by_centers(boxes, direction=1):
    """From corners, with an angle or none."""
    angles = boxes[..., 4:] * direction if boxes.shape[-1] == 5 else torch.zeros_like(boxes[..., :1])
    return torch.cat([*centered(boxes), angles], -1)


def rotated_pairs(make):
    for trans in (False, True):
        yield (
            *(with_angles(make, corners(make, 2, count)).mT.contiguous() for count in (6, 5)),
            {"trans": trans},
        )
    alike = make.of(
        [[[0, 0, 4, 2, 0], [0, 0, 2, 4, 90], [4, 0, 4, 2, 0], [1, 0, 2, 2, 180], [0, 0, 4, 2, 30]]]
    )
    yield alike.mT.contiguous(), alike.mT.contiguous(), {"trans": False}


def with_thresholds(make):
    yield from rotated_pairs(make)
    first, second, attributes = next(rotated_pairs(make))
    yield first, second, {**attributes, "value": 1e-5}


def pairwise(function):
    def reference(first, second, trans, **_):
        first, second = (by_centers(each.mT) if trans else each.mT for each in (first, second))
        batches = zip(first.tolist(), second.tolist(), strict=True)
        return torch.tensor(
            [[[function(a, b) for b in those] for a in these] for these, those in batches], dtype=F64
        )

    return reference


op(
    "RotatedOverlaps",
    pairwise(rotated_overlap),
    rotated_pairs,
    TAKEN,
    client=lambda first, second, trans: npu.npu_rotated_overlaps(first.mT, second.mT, trans),
)
op(
    "RotatedIou",
    pairwise(rotated_iou),
    with_thresholds,
    TAKEN,
    client=lambda first, second, trans, value=0.0: npu.npu_rotated_iou(
        first.mT, second.mT, trans, 0, True, value, value
    ),
)


def survivors(boxes, scores, least, threshold):
    boxes, chosen = boxes.tolist(), []
    for each in scores.argsort(descending=True, stable=True).tolist():
        if scores[each] > least and all(
            rotated_iou(boxes[each], boxes[other]) <= threshold for other in chosen
        ):
            chosen.append(each)
    return chosen


def filled(values, length):
    return torch.tensor([*values, *[0] * length][:length])


def suppressions(make):
    for most in (3, 30):
        limits = host(most, I32), host(0.25, F32), host(-0.5, F32)
        yield corners(make, 20), make((20,)), *limits, {"pad_to_max_output_size": True}


def suppressed(boxes, scores, most, threshold, least, **_):
    chosen = survivors(by_centers(boxes), scores, least, threshold)[:most]
    return filled(chosen, most), torch.tensor(len(chosen))


op(
    "NonMaxSuppressionV4",
    suppressed,
    suppressions,
    TAKEN,
    out=I32,
    expand=False,
    client=lambda boxes, scores, most, *limits, **_: npu.npu_nms_v4(
        boxes, scores, most, *torch.tensor(limits).npu()
    ),
)


def masked(rows, iou_threshold):
    order = torch.arange(len(rows))
    chosen = survivors(by_centers(rows[:, :4]), -order, -math.inf, iou_threshold)
    return rows[:, :5], order, torch.isin(order, torch.tensor(chosen))


op(
    "NMSWithMask",
    masked,
    lambda make: [
        (torch.cat([corners(make, 15), make((15, rest))], 1), {"iou_threshold": 0.25}) for rest in (1, 4)
    ],
    TAKEN,
    out=(None, I32, U8),
    accuracy=EXACT,
    client="npu_nms_with_mask",
)


def rotated_suppressions(make):
    for mode, most in ((0, -1), (1, -1), (0, 2)):
        limits = {"iou_threshold": 0.25, "score_threshold": -1.0, "max_output_size": most, "mode": mode}
        yield with_angles(make, corners(make, 16)), make((16,)), make.of(0, I32), limits


def rotated_suppressed(boxes, scores, _, iou_threshold, score_threshold, max_output_size, mode):
    chosen = survivors(by_centers(boxes, -1) if mode else boxes, scores, score_threshold, iou_threshold)
    chosen = torch.tensor(chosen if max_output_size < 0 else chosen[:max_output_size])
    return boxes[chosen], chosen


op(
    "RotatedNMS",
    rotated_suppressed,
    rotated_suppressions,
    TAKEN,
    out=(None, I32),
    accuracy=EXACT,
    largest=lambda boxes, *_, **__: [boxes.shape, boxes.shape[:1]],
    client=lambda boxes, scores, _, **limits: (None, npu.npu_nms_rotated(boxes, scores, *limits.values())[0]),
)


def batch_suppressions(make):
    for sets, each, total in ((1, 2, 4), (3, 20, 40), (3, 1, 5)):
        limits = {
            "score_threshold": 0.0,
            "iou_threshold": 0.25,
            "max_size_per_class": each,
            "max_total_size": total,
        }
        yield corners(make, 2, 8, sets), make((2, 8, 3)), limits


def batch_suppressed(boxes, scores, score_threshold, iou_threshold, max_size_per_class, max_total_size):
    rows, counts = boxes.new_zeros(len(boxes), max_total_size, 6), []
    for image, (own, merits) in enumerate(zip(boxes.expand(*scores.shape, 4), scores, strict=True)):
        found = [
            [*own[each, label].tolist(), merits[each, label].item(), label]
            for label in range(scores.shape[2])
            for each in survivors(
                by_centers(own[:, label]), merits[:, label], score_threshold, iou_threshold
            )[:max_size_per_class]
        ]
        found = sorted(found, key=lambda row: -row[4])[:max_total_size]
        rows[image, : len(found)] = torch.tensor(found, dtype=F64)
        counts.append(len(found))
    return rows[..., :4], rows[..., 4], rows[..., 5], torch.tensor(counts)


op(
    "BatchMultiClassNonMaxSuppression",
    batch_suppressed,
    batch_suppressions,
    TAKEN,
    out=(None, None, None, I32),
    accuracy=EXACT,
    client="npu_batch_nms",
)
