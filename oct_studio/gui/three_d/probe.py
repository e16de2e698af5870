"""Try OpenGL. Run this in a child process, since a bad driver can crash."""

import re


def check_opengl() -> str:
    """Render an empty picture as the 3D view would, and give the renderer's name. Raises if the picture is wrong."""
    import vtkmodules.vtkRenderingOpenGL2  # noqa: F401
    from vtkmodules.vtkCommonCore import vtkObject, vtkUnsignedCharArray
    from vtkmodules.vtkRenderingCore import vtkRenderer, vtkRenderWindow

    vtkObject.GlobalWarningDisplayOff()
    window, renderer, pixels = vtkRenderWindow(), vtkRenderer(), vtkUnsignedCharArray()
    renderer.SetBackground(0, 1, 0)
    window.SetOffScreenRendering(True)
    window.AddRenderer(renderer)
    window.SetSize(8, 8)
    window.Render()
    window.GetPixelData(0, 0, 7, 7, 1, pixels, 0)
    if pixels.GetTuple3(0) != (0, 255, 0):
        raise RuntimeError("The picture is blank.")
    name = re.search(r"renderer string:\s*(.+)", window.ReportCapabilities())
    return name[1] if name else "It renders."
