"""Known laws, each as a formula in up to four inputs on [1, 5]. Constants are scaled to suit that range."""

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
