"""The 3D view. VTK runs in a child process, so that a failing OpenGL driver costs only this view."""
