"""Known laws, as formulas."""

# In up to four inputs on [1, 5]. Constants are scaled to suit that range.
LAWS = {
    # Physics
    "gravity": "6.674*x0*x1/x2**2",
    "kinetic-energy": "0.5*x0*x1**2",
    "pendulum": "6.283*sqrt(x0/x1)",
    "hypotenuse": "sqrt(x0**2 + x1**2)",
    "oscillator": "2.5*sin(1.7*x0) + x1",
    "damped-oscillator": "x0*exp(-0.4*x1)*cos(2.3*x1)",
    "capacitor": "x0*(1 - exp(-x1/2.2))",
    "free-fall": "x0 + x1*x2 - 4.905*x2**2",
    "projectile-range": "x0**2*sin(0.6*x1)/9.81",
    "parallel-resistors": "x0*x1/(x0 + x1)",
    "lorentz-mass": "x0/sqrt(1 - x1**2/36)",
    "doppler": "x0*(8 + x1)/(8 - x2)",
    "kepler": "6.283*sqrt(x0**3/x1)",
    "planck": "x0**3/(exp(x0/x1) - 1)",
    "law-of-cosines": "sqrt(x0**2 + x1**2 - 2*x0*x1*cos(x2))",
    "heat-conduction": "x0*(x1 - x2)/x3",
    "rocket": "x0*log(1 + x1/x2)",
    # Chemistry
    "ideal-gas": "8.314*x0*x1/x2",
    "arrhenius": "x0*exp(-1.8*x1/x2)",
    "nernst": "x0 - 0.257*x1*log(x2)",
    "van-der-waals": "8.314*x0/(x1 - 0.4) - 3.6/x1**2",
    "henderson-hasselbalch": "x0 + 0.4343*log(x1/x2)",
    "beer-lambert": "x0*exp(-0.23*x1*x2)",
    "morse-potential": "x0*(1 - exp(-0.8*(x1 - 2)))**2",
    # Biology
    "michaelis-menten": "x0*x1/(2.7 + x1)",
    "hill": "x0**2/(x0**2 + x1**2)",
    "logistic-growth": "x0/(1 + 9*exp(-1.2*x1))",
    "lotka-volterra": "1.1*x0 - 0.4*x0*x1",
    "kleiber": "3.4*x0**0.75",
    "gompertz": "x0*exp(-3*exp(-0.7*x1))",
}

# In SI units, with their real constants. Each column has a range, over which its logarithm is even.
REALISTIC_LAWS = {
    "coulomb-si": ("8.988e9*q1*q2/r**2", {"q1": (1e-9, 1e-6), "q2": (1e-9, 1e-6), "r": (1e-3, 1.0)}),
    "escape-speed-si": ("sqrt(1.3349e-10*M/R)", {"M": (1e22, 1e27), "R": (1e6, 1e8)}),
    "poiseuille-si": (
        "0.3927*p*r**4/(eta*L)",
        {"p": (1e2, 1e5), "r": (1e-4, 1e-2), "eta": (1e-3, 1.0), "L": (0.1, 10.0)},
    ),
    "radiated-heat-si": ("5.670e-8*A*(T**4 - T0**4)", {"A": (1e-3, 1.0), "T": (350.0, 3e3), "T0": (200.0, 320.0)}),
    "barometric-si": ("p0*exp(-0.03416*h/T)", {"p0": (9e4, 1.1e5), "h": (100.0, 2e4), "T": (220.0, 310.0)}),
    "planck-si": ("1.191e-16/(w**5*(exp(0.01439/(w*T)) - 1))", {"w": (5e-7, 2e-5), "T": (1e3, 1e4)}),
    "low-pass-si": ("1/sqrt(1 + (6.283*f*R*C)**2)", {"f": (10.0, 1e4), "R": (1e2, 1e4), "C": (1e-8, 1e-6)}),
    "diode-si": ("1e-12*(exp(11604*V/T) - 1)", {"V": (0.01, 0.6), "T": (250.0, 400.0)}),
    "arrhenius-si": ("A*exp(-E/(8.314*T))", {"A": (1e9, 1e13), "E": (3e4, 9e4), "T": (280.0, 600.0)}),
    "stokes-einstein-si": ("7.325e-25*T/(eta*r)", {"T": (270.0, 370.0), "eta": (1e-4, 0.1), "r": (1e-9, 1e-6)}),
    "van-der-waals-si": ("8.314*T/(v - 4.27e-5) - 0.364/v**2", {"T": (310.0, 600.0), "v": (1e-4, 0.1)}),
    "michaelis-menten-si": ("600*E*S/(0.026 + S)", {"E": (1e-7, 1e-4), "S": (1e-3, 1.0)}),
}
