"""How the networks are trained. Only this part imports the simulator."""
