"""The VTK scene, rendered offscreen. Only the 3D process imports this."""

from functools import cache
from typing import Any

import numpy as np
import vtkmodules.vtkRenderingOpenGL2
import vtkmodules.vtkRenderingVolumeOpenGL2  # noqa: F401
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkObject, vtkPoints, vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPiecewiseFunction, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals
from vtkmodules.vtkRenderingCore import (
    vtkActor,
    vtkColorTransferFunction,
    vtkLight,
    vtkPolyDataMapper,
    vtkRenderer,
    vtkRenderWindow,
    vtkTexture,
    vtkVolume,
)
from vtkmodules.vtkRenderingVolume import vtkFixedPointVolumeRayCastMapper

from oct_studio.core.tissues import LAYERS, Tissue
from oct_studio.gui.three_d.request import Camera, Drape, Request, Tissues
from oct_studio.measure.structure import meshes
from oct_studio.measure.structure.sampling import over_area

_VOLUME_SIDE = 160
#: The view is this much larger than the scan.
_ROOM = 1.08


def _polygons(points: np.ndarray, cells: np.ndarray) -> Any:
    data, holder, array = vtkPolyData(), vtkPoints(), vtkCellArray()
    holder.SetData(numpy_to_vtk(points, deep=True))
    array.SetData(cells.shape[1], numpy_to_vtkIdTypeArray(cells.astype(np.int64).ravel(), deep=True))
    data.SetPoints(holder)
    {1: data.SetVerts, 2: data.SetLines}.get(cells.shape[1], data.SetPolys)(array)
    return data


def _image(values: np.ndarray, dimensions: tuple[int, ...]) -> Any:
    image = vtkImageData()
    image.SetDimensions(*dimensions)
    image.GetPointData().SetScalars(numpy_to_vtk(values, deep=True))
    return image


def _texture(rgb: np.ndarray) -> Any:
    texture = vtkTexture()
    texture.SetInputData(_image(rgb.reshape(-1, 3), (rgb.shape[1], rgb.shape[0], 1)))
    texture.InterpolateOn()
    texture.RepeatOff()
    return texture


class Scene:
    def __init__(self) -> None:
        vtkObject.GlobalWarningDisplayOff()
        self._renderer = vtkRenderer()
        self._renderer.SetBackground(0.027, 0.035, 0.047)
        self._renderer.SetUseFXAA(True)
        for position, intensity in (((-0.9, 0.55, 0.25), 0.72), ((0.3, -0.1, 1), 0.36)):
            light = vtkLight()
            light.SetLightTypeToCameraLight()
            light.SetPosition(*position)
            light.SetIntensity(intensity)
            self._renderer.AddLight(light)
        self._window = vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.AddRenderer(self._renderer)
        self._solids = {tissue: self._actor() for tissue in LAYERS}
        self._face, self._cursor = self._actor(lit=False), self._actor(lit=False)
        self._marks: dict[str, Any] = {}
        self._cursor.GetProperty().SetColor(0.36, 0.95, 0.65)
        self._cursor.GetProperty().SetLineWidth(2)
        self._volume = vtkVolume()
        self._volume.SetMapper(vtkFixedPointVolumeRayCastMapper())
        self._volume.GetMapper().AutoAdjustSampleDistancesOff()
        self._renderer.AddVolume(self._volume)
        self._grid: tuple[np.ndarray, np.ndarray] | None = None

    def _actor(self, lit: bool = True) -> Any:
        actor = vtkActor()
        actor.SetMapper(vtkPolyDataMapper())
        look = actor.GetProperty()
        look.SetLighting(lit)
        look.SetAmbient(0.12)
        look.SetSpecular(0.18)
        look.SetSpecularPower(25)
        self._renderer.AddActor(actor)
        return actor

    def render(self, request: Request) -> np.ndarray:
        if request.tissues:
            self._tissues = request.tissues
            self._space = meshes.Space.of(request.tissues.geometry, request.tissues.depth)
            self._build(request.tissues)
        if request.voxels is not None:
            self._resample(request.voxels)
        show_scan = request.show_scan and self._grid is not None
        if show_scan and (request.tissues or request.voxels is not None):
            self._cut_volume()
        self._volume.SetVisibility(show_scan)
        for tissue, actor in self._solids.items():
            colour, opacity = request.looks.get(tissue, ((0, 0, 0), 0))
            actor.SetVisibility(opacity > 0 and self._tissues.surfaces is not None)
            actor.GetProperty().SetColor(*colour)
            actor.GetProperty().SetOpacity(opacity)
            actor.GetProperty().SetBackfaceCulling(opacity == 1)
        self._drape(request.drape)
        point = self._tissues.geometry.points[self._tissues.bscan, request.ascan]
        ends = self._space.place(point, np.array(self._rows) + np.array([-0.25, 0]) / self._space.row_mm)
        self._cursor.GetMapper().SetInputData(_polygons(ends, np.array([[0, 1]])))
        self._aim(request.camera, request.size)
        width, height = request.size
        self._window.SetSize(width, height)
        self._window.Render()
        pixels = vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 1, pixels, 0)
        return vtk_to_numpy(pixels).reshape(height, width, 3)[::-1].copy()

    def _drape(self, drape: Drape | None) -> None:
        """Project a picture straight down on to the RNFL, whose top is the ILM."""
        actor = self._solids[Tissue.RNFL]
        solid, look = actor.GetMapper().GetInput(), actor.GetProperty()
        look.SetAmbient(0.12 if drape is None else 0.5)  # Shade must not turn one colour of a scale into another.
        look.SetDiffuse(1 if drape is None else 0.65)
        actor.SetTexture(None)
        if drape is not None and solid is not None and solid.GetNumberOfPoints():
            first, last = self._space.place(drape.corners, 0)[:, :2]
            shares = (vtk_to_numpy(solid.GetPoints().GetData())[:, :2] - first) / (last - first)
            solid.GetPointData().SetTCoords(numpy_to_vtk(shares, deep=True))
            actor.SetTexture(_texture(drape.rgb))
            look.SetColor(1, 1, 1)

    def _build(self, tissues: Tissues) -> None:
        space = self._space
        self._rows, smoothed = (0.0, float(tissues.depth)), None
        if tissues.surfaces is not None:
            if len(known := tissues.surfaces[np.isfinite(tissues.surfaces)]):
                margin = 0.12 / space.row_mm
                self._rows = max(known.min() - margin, 0), min(known.max() + margin, tissues.depth)
            smoothed = meshes.smooth(tissues.surfaces, space)
            for tissue, solid in meshes.solids(space, tissues.surfaces, smoothed, tissues.bscan, tissues.cut).items():
                normals = vtkPolyDataNormals()
                normals.SplittingOff()
                normals.ConsistencyOff()
                normals.SetInputData(_polygons(*solid))
                normals.Update()
                self._solids[tissue].GetMapper().SetInputData(normals.GetOutput())
        rows = np.array(self._rows)[:, None, None]
        if smoothed is not None and np.isfinite(smoothed[..., ::4]).sum() > 100:
            rows = np.stack([np.fmin.reduce(smoothed, axis=1), np.fmax.reduce(smoothed, axis=1)])[..., ::4]
        outline = space.place(tissues.geometry.points[:, ::4], rows).reshape(-1, 3)
        self._outline = outline[np.isfinite(outline[:, 2])]
        self._face.SetVisibility(tissues.cut or tissues.surfaces is None)
        self._build_face(tissues, smoothed)
        self._build_marks(tissues)

    def _build_marks(self, tissues: Tissues) -> None:
        """A cloud of points for each label, whole whether or not the tissues are cut."""
        for colour, places in tissues.marks.items():
            actor = self._marks[colour] = self._marks.get(colour) or self._actor(lit=False)
            actor.GetProperty().SetColor(*(channel / 255 for channel in bytes.fromhex(colour[1:])))
            actor.GetProperty().SetPointSize(3 if len(places) > 200 else 7)
            bscans, ascans = places[:, :2].T.astype(int)
            points = self._space.place(tissues.geometry.points[bscans, ascans], places[:, 2])
            actor.GetMapper().SetInputData(_polygons(points, np.arange(len(points))[:, None]))
        for colour, actor in self._marks.items():
            actor.SetVisibility(colour in tissues.marks)

    def _build_face(self, tissues: Tissues, smooth: np.ndarray | None) -> None:
        """The B-scan as a picture that stands along its path, a hair in front of the cut."""
        points = tissues.geometry.points[tissues.bscan]
        count = len(points)
        rows = np.repeat(np.array(self._rows, float)[:, None], count, axis=1)
        if smooth is not None:  # It ends where the tissue does, so as not to hide what lies behind.
            lines = smooth[tissues.bscan]
            for side, line in enumerate((np.fmin.reduce(lines), np.fmax.reduce(lines))):
                if len(known := np.flatnonzero(np.isfinite(line))):
                    rows[side] = np.interp(np.arange(count), known, line[known])
        corners = self._space.place(points, rows).reshape(-1, 3)
        first = np.arange(count - 1)
        face = _polygons(corners, np.stack([first, first + 1, first + 1 + count, first + count], axis=1))
        u = np.tile((np.arange(count) + 0.5) / count, 2)
        v = rows.ravel() / tissues.depth
        face.GetPointData().SetTCoords(numpy_to_vtk(np.stack([u, v], axis=1), deep=True))
        rgb = np.stack([tissues.face >> shift for shift in (16, 8, 0)], axis=-1).astype(np.uint8)
        self._face.SetTexture(_texture(rgb))
        self._face.GetMapper().SetInputData(face)
        self._face.SetPosition(*(0.004 * self._outward()), 0)

    def _outward(self) -> np.ndarray:
        """In the scene's x and y, the direction in which the cut faces."""
        ends = self._space.place(self._tissues.geometry.points[self._tissues.bscan, [0, -1]], 0)
        x, y, _ = ends[1] - ends[0]
        return np.array([y, -x]) / np.hypot(x, y) * (1 if (x, y) > (0, 0) else -1)

    def _resample(self, voxels: np.ndarray) -> None:
        """Put the scan on a regular grid, which radials need."""
        geometry = self._tissues.geometry
        low, high = geometry.points.min(axis=(0, 1)), geometry.points.max(axis=(0, 1))
        x, y = np.linspace(low[0], high[0], _VOLUME_SIDE), np.linspace(high[1], low[1], _VOLUME_SIDE)
        points = np.stack(np.meshgrid(x, y), axis=-1)
        sampler = over_area(geometry, points)
        layers = [np.nan_to_num(sampler(voxels[:, row].astype(np.float32))) for row in reversed(range(voxels.shape[1]))]
        self._grid = self._space.place(points, self._tissues.depth), np.array(layers, np.uint8)
        dark, bright = np.percentile(voxels[::4, :, ::4], (72, 99.7)).tolist()
        greys, opacity = vtkColorTransferFunction(), vtkPiecewiseFunction()
        for share, alpha in ((0, 0), (0.25, 0.01), (0.55, 0.25), (1, 0.7)):
            opacity.AddPoint(dark + share * (bright - dark), alpha)
            greys.AddRGBPoint(dark + share * (bright - dark), *[0.15 + 0.85 * share] * 3)
        look = self._volume.GetProperty()
        look.SetColor(greys)
        look.SetScalarOpacity(opacity)
        look.SetScalarOpacityUnitDistance(0.03)
        look.SetInterpolationTypeToLinear()
        self._volume.GetMapper().SetSampleDistance(0.02)

    def _cut_volume(self) -> None:
        assert self._grid
        (floor, values), tissues = self._grid, self._tissues
        if tissues.cut and tissues.bscan in tissues.geometry.lines:
            on_cut = self._space.place(tissues.geometry.points[tissues.bscan, 0], 0)
            values = values * ((floor - on_cut)[..., :2] @ self._outward() < 0)
        image = _image(values.ravel(), values.shape[::-1])
        image.SetOrigin(*floor[0, 0])
        image.SetSpacing(*(floor[1, 1] - floor[0, 0])[:2], tissues.depth * self._space.row_mm / len(values))
        self._volume.GetMapper().SetInputData(image)

    def _aim(self, view: Camera, size: tuple[int, int]) -> None:
        """At zoom 1 the uncut scan just fills the view from the first direction, and it keeps that size as it turns."""
        points = self._outline
        axes = Camera().axes
        low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
        centre, radius = (low + high) / 2 @ axes, float(np.linalg.norm(high - low)) / 2
        width, height, _ = (high - low).tolist()
        half_height = _ROOM * max(height, width * size[1] / size[0]) / 2 / view.zoom
        right, top, back = view.axes
        focus = centre + 2 * half_height * (-view.shift[0] * right + view.shift[1] * top)
        camera = self._renderer.GetActiveCamera()
        camera.ParallelProjectionOn()
        camera.SetParallelScale(half_height)
        camera.SetFocalPoint(*focus)
        camera.SetPosition(*(focus + 4 * radius * back))
        camera.SetViewUp(*top)
        camera.SetClippingRange(2 * radius, 6 * radius)


@cache
def scene() -> Scene:
    return Scene()
