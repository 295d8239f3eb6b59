"""Seeded random MuJoCo models, of all that the lanes engine supports."""

import mujoco
import numpy as np

HAS_MIXING_RULES = hasattr(mujoco.MjOption, "fricmix")
SITE_SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box")
CONTACT_DATA = ("found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel")


def element(tag, *children, **attributes):
    text = (f'{k}="{" ".join(map(str, np.ravel(v)))}"' for k, v in attributes.items())
    return f"<{tag} {' '.join(text)}>{''.join(children)}</{tag}>"


def random_inputs(model, rng, count):
    """Rows of the parts of a state that are not the joints' own."""
    data = mujoco.MjData(model)
    is_pushed = rng.random((count, model.nbody, 1)) < 0.1
    return {
        "act": rng.normal(0, 0.5, (count, model.na)),
        "mocap_pos": rng.normal(data.mocap_pos, 0.1, (count, model.nmocap, 3)),
        "mocap_quat": rng.normal(data.mocap_quat, 0.3, (count, model.nmocap, 4)),
        "eq_active": rng.random((count, model.neq)) < 0.8,
        "xfrc_applied": rng.normal(0, 5, (count, model.nbody, 6)) * is_pushed,
    }


class RandomRobot:
    def __init__(self, seed, *, is_planar, depth=2):
        self.depth = depth
        self.rng, self.is_planar, self.joints = np.random.default_rng(seed), is_planar, []
        self.sites, self.geoms, self.bodies, self.balls, self.motors = [], [], [], [], []
        self.limited, self.moving, self.lone = [], [], []
        self.limited_tendons = []
        self.integrator = self.rng.choice(["Euler", "RK4", "implicitfast"])
        self.cone = "elliptic" if seed % 4 == 3 else "pyramidal"
        self.condims = [1, 4, 6] if seed % 8 in (5, 7) else [1, 3, 3]
        self.has_gaps = self.rng.random() < 0.5
        self.is_explicit = self.integrator != "implicitfast"

    def compile(self):
        rng = self.rng
        floor = element(
            "geom", name="floor", type="plane", size=[9, 9, 1], conaffinity=1,
            pos=[0, 0, rng.uniform(-0.2, 0.2)], **self.surface(),
        )  # fmt: skip
        trees = [self.tree() for _ in range(1 if self.is_planar else rng.integers(1, 3))]
        if not self.is_planar and rng.random() < 0.4:
            trees.append(self.lone_body())
        if not self.is_planar and rng.random() < 0.4:
            trees.insert(rng.integers(2), self.mocap_body())
        flags = ("eulerdamp", "refsafe", "gravity", "limit", "clampctrl", "frictionloss")
        fluid = self.some(0.3 * self.is_explicit, density=300, viscosity=0.3, wind=self.point())
        option = element(
            "option",
            element("flag", **self.some(0.15, **dict.fromkeys(flags, "disable"))),
            integrator=self.integrator,
            cone=self.cone,
            timestep=rng.uniform(0.001, 0.01),
            gravity=rng.normal([0, 0, -9]),
            impratio=rng.choice([1, 3]),
            tolerance=0,
            **self.some(
                0.5 * HAS_MIXING_RULES, fricmix=rng.choice(["min", "geometric"]), solmix="series"
            ),
            **fluid,
        )
        world = element("worldbody", floor, *self.scenery(), *trees)
        tendons = [self.tendon(f"tendon{i}") for i in range(2 if self.joints else 0)]
        motors = [self.motor(joint=joint) for joint in 2 * self.joints]
        motors += [self.motor(tendon=f"tendon{i % 2}") for i in range(3)] if tendons else []
        motors += [element("motor", joint=ball, gear=rng.normal(size=3)) for ball in self.balls]
        pairs = self.pair("floor", self.geoms[-1]), self.pair(*self.end_geoms())
        sections = (
            *(element("compiler", angle="radian"), option, world, element("tendon", *tendons)),
            element("equality", *self.equalities()),
            *(element("actuator", *motors), element("sensor", *self.sensors())),
            element("contact", *pairs, *self.excluded()),
        )
        return mujoco.MjModel.from_xml_string(element("mujoco", *sections))

    def some(self, share, **attributes):
        return {key: value for key, value in attributes.items() if self.rng.random() < share}

    def point(self):
        return self.rng.uniform(-0.2, 0.2, 3)

    def turn(self):
        angles = self.rng.uniform(-3, 3, 3)
        return angles * [0, 1, 0] if self.is_planar else angles

    def solref(self):
        rng = self.rng
        return rng.uniform([0.005, 0.5], [0.05, 1.5]) if rng.random() < 0.7 else [-2000, -60]

    def solimp(self):
        shape = self.rng.uniform([0, 0.7, 0.001, 0.1], [0.9, 0.99, 0.2, 0.9])
        return [*shape, self.rng.choice([1, 2, 3.5])]

    def surface(self):
        rng = self.rng
        return {"condim": rng.choice(self.condims)} | self.some(
            0.4,
            friction=rng.uniform(0.1, 2) * np.array([1, 0.05, 0.02]),
            margin=rng.uniform(0.01, 0.03),
            gap=0.005 * self.has_gaps,
            solref=self.solref(),
            solimp=self.solimp(),
            priority=1,
        )

    def scenery(self):
        if self.rng.random() < 0.3:
            place = {"pos": self.point(), "euler": self.rng.normal(0, 0.3, 3)}
            shape = self.rng.choice(["plane", "box", "capsule"])
            yield element("geom", type=shape, size=[0.2, 0.3, 0.1], **place, **self.surface())

    def excluded(self):
        if len(self.bodies) > 1 and self.rng.random() < 0.5:
            first, second = self.rng.permutation(self.bodies)[:2]
            yield element("exclude", body1=first, body2=second)

    def geom(self):
        """A third also touch each other."""
        shape = self.rng.choice(["sphere", "capsule", "capsule", "box"])
        meets_others = self.rng.random() < 0.35
        self.geoms.append(f"geom{len(self.geoms)}")
        return element(
            "geom", name=self.geoms[-1], type=shape, size=self.rng.uniform(0.03, 0.15, 3),
            pos=self.point(), euler=self.turn(), contype=1 + 2 * meets_others,
            conaffinity=2 * meets_others, **self.surface(),
        )  # fmt: skip

    def end_geoms(self):
        return self.geoms[0], self.geoms[-1]

    def pair(self, first, second):
        surface = self.surface()
        own = {key: surface[key] for key in surface.keys() - {"priority", "friction"}}
        return element("pair", geom1=first, geom2=second, friction=[0.6, 0.6], **own)

    def site(self):
        self.sites.append(f"site{len(self.sites)}")
        return element(
            "site", name=self.sites[-1], type=self.rng.choice(SITE_SHAPES), pos=self.point(),
            size=self.rng.uniform(0.1, 0.4, 3), euler=self.rng.uniform(-3, 3, 3),
        )  # fmt: skip

    def tendon(self, name):
        """Neighbours in the file often form a chain, which implicitfast treats differently."""
        start, count = self.rng.integers(len(self.joints)), self.rng.integers(1, 4)
        joints = self.rng.permutation(np.roll(self.joints, start)[:count])
        terms = (element("joint", joint=joint, coef=self.rng.normal()) for joint in joints)
        extras = self.some(0.5, stiffness=9, springlength=0.1, damping=0.5)
        if not self.is_planar and self.rng.random() < 0.4:
            self.limited_tendons.append(name)
            extras |= {"range": [-0.2, 0.3], "solreflimit": self.solref()}
            extras |= self.some(0.5, margin=0.05, solimplimit=self.solimp())
        return element("fixed", *terms, name=name, **extras)

    def equalities(self):
        """The first end of a connect or a weld is on a body of its own, which joints move."""
        rng, pick = self.rng, self.rng.choice
        if self.is_planar or rng.random() < 0.4:
            return
        for kind in pick(["connect", "weld", "joint", "tendon"], rng.integers(1, 4)):
            soft = {"solref": self.solref(), "solimp": self.solimp()}
            if kind in ("connect", "weld") and self.lone:
                ends = {"body1": self.lone[0], "anchor": self.point()}
                ends |= self.some(0.8, body2=pick([b for b in self.bodies if b not in self.lone]))
                if rng.random() < 0.4:
                    others = [site for site in self.sites if site not in self.lone]
                    ends = {"site1": pick(others), "site2": self.lone[1]}
                yield element(kind, **ends, **soft, **self.some(kind == "weld", torquescale=0.4))
            elif kind in ("joint", "tendon") and len(self.joints) > 1:
                names = rng.permutation(self.joints if kind == "joint" else ["tendon0", "tendon1"])
                ends = {f"{kind}{i + 1}": names[i] for i in range(rng.integers(1, 3))}
                yield element(kind, **ends, **soft, polycoef=rng.normal(0, 0.5, 5))

    def sensors(self):
        pick = self.rng.choice
        for kind in ("gyro", "velocimeter", "accelerometer", "force", "torque", "magnetometer"):
            yield element(kind, site=pick(self.sites), **self.some(0.3, cutoff=2))
        yield from (element("touch", site=site) for site in self.sites)
        things = {"site": self.sites, "geom": self.geoms, "body": self.bodies, "xbody": self.bodies}
        for kind in (
            "pos",
            "quat",
            "xaxis",
            "yaxis",
            "zaxis",
            "linvel",
            "angvel",
            "linacc",
            "angacc",
        ):
            own, other = pick(list(things), 2)
            relative = {"reftype": other, "refname": pick(things[other])}
            relative = relative if "acc" not in kind and self.rng.random() < 0.5 else {}
            yield element(f"frame{kind}", objtype=own, objname=pick(things[own]), **relative)
        for kind in ("com", "linvel", "angmom"):
            yield element(f"subtree{kind}", body=pick(self.bodies))
        for ball in self.balls:
            yield from (element(f"ball{kind}", joint=ball) for kind in ("quat", "angvel"))
        yield from () if self.has_gaps else (self.contact_sensor() for _ in range(4))
        for kind in ("pos", "vel", "frc") if self.joints else ():
            yield element(f"actuator{kind}", actuator=pick(self.motors))
            for joint in self.limited:
                yield element(f"jointlimit{kind}", joint=joint)
            for tendon in self.limited_tendons:
                yield element(f"tendonlimit{kind}", tendon=tendon)
        for kind in ("pos", "vel", "actuatorfrc") if self.joints else ():
            yield element(f"joint{kind}", joint=pick(self.joints))
            yield element(f"tendon{kind}", tendon="tendon1")

    def contact_sensor(self):
        """A joint moves one of its sides."""
        pick, things = self.rng.choice, {"geom": self.geoms, "body": self.bodies}
        kind, moving = pick(["geom", "body", "subtree"]), pick(self.moving or [None])
        if moving is None:
            return ""
        own = {kind: moving["geom" if kind == "geom" else "body"]}
        kind = pick(["geom", "body", "subtree", "floor", "anything", "anything"])
        other = {"floor": {"geom": "floor"}, "anything": {}}.get(kind)
        other = {kind: pick(things.get(kind, self.bodies))} if other is None else other
        sides = [own, {} if other == own else other][:: pick([1, -1])]
        names = {f"{k}{i}": name for i, side in enumerate(sides, 1) for k, name in side.items()}
        if not sides[0] and self.rng.random() < 0.5:
            names["site"] = moving["site"]
        reduce = pick(["none", "mindist", "maxforce", "netforce"])
        fields = CONTACT_DATA[:-2] if reduce == "netforce" else CONTACT_DATA
        data = [field for field in fields if self.rng.random() < 0.6] or ["found"]
        num = 1 if reduce == "netforce" else self.rng.integers(1, 4)
        return element("contact", **names, data=data, reduce=reduce, num=num)

    def joint(self):
        rng = self.rng
        self.joints.append(f"joint{len(self.joints)}")
        extras = self.some(
            0.5,
            damping=rng.uniform(0, 3),
            stiffness=rng.uniform(0, 50),
            springref=rng.normal(0, 0.3),
            ref=rng.normal(0, 0.3),
            range=rng.uniform([-0.5, 0.1], [-0.1, 0.5]),
            margin=0.05,
            frictionloss=rng.uniform(0, 3),
            solreffriction=self.solref(),
            solimpfriction=self.solimp(),
            actuatorfrcrange=[-9, 7],
            solreflimit=self.solref(),
            solimplimit=self.solimp(),
            actuatorgravcomp="true",
        )
        self.limited += self.joints[-1:] if "range" in extras else []
        kind = "hinge" if self.is_planar or rng.random() < 0.7 else "slide"
        axis = [0, rng.choice([-1, 1]), 0] if self.is_planar else rng.normal(size=3)
        return element(
            "joint", name=self.joints[-1], type=kind, axis=axis, pos=self.point(),
            armature=rng.uniform(0.01, 0.3), **extras,
        )  # fmt: skip

    def ball(self):
        rng = self.rng
        self.balls.append(f"ball{len(self.balls)}")
        extras = self.some(
            0.5,
            damping=0.7,
            stiffness=rng.uniform(0, 20),
            frictionloss=0.5,
            range=[0, 0.4],
            margin=0.03,
            actuatorgravcomp="true",
        )
        self.limited += self.balls[-1:] if "range" in extras else []
        return element(
            "joint", name=self.balls[-1], type="ball", pos=self.point(), armature=0.05, **extras
        )

    def motor(self, **target):
        extras = self.some(0.5, ctrlrange=[-0.7, 0.9], forcerange=[-0.4, 0.6], gainprm=1.7)
        if self.rng.random() < 0.4:
            extras |= {"biastype": "affine", "biasprm": self.rng.uniform(-1, 0, 3) * [1, 0.3, 0.01]}
        if self.rng.random() < 0.2:
            extras["dyntype"] = self.rng.choice(["integrator", "filter", "filterexact"])
            extras |= self.some(0.5, dynprm=0.03, actrange=[-0.5, 0.3], actearly="true")
        self.motors.append(f"motor{len(self.motors)}")
        return element(
            "general", name=self.motors[-1], **target, gear=self.rng.uniform(-20, 20), **extras
        )

    def contents(self, depth):
        children = [self.body(depth - 1) for _ in range(self.rng.integers(1, 3) if depth else 0)]
        return [self.site(), *(self.geom() for _ in range(self.rng.integers(1, 3))), *children]

    def name(self):
        self.bodies.append(f"body{len(self.bodies)}")
        return self.bodies[-1]

    def body(self, depth):
        joints = [self.joint() for _ in range(self.rng.choice([0, 1, 1, 2]))]
        if not self.is_planar and self.rng.random() < 0.15:
            joints.append(self.ball())
        contents, name = self.contents(depth), self.name()
        if joints:
            self.moving.append({"body": name, "geom": self.geoms[-1], "site": self.sites[-1]})
        return element(
            "body",
            *joints,
            *contents,
            name=name,
            pos=self.point(),
            euler=self.turn(),
            **self.some(0.1, gravcomp=self.rng.uniform(0, 2)),
        )

    def tree(self):
        rng = self.rng
        if self.is_planar:
            root = [
                element("joint", type=kind, axis=axis, pos=self.point(), **self.drag(), ref=0.1)
                for kind, axis in (("slide", "1 0 0"), ("slide", "0 0 1"), ("hinge", "0 1 0"))
            ]
            root[:2] = root[:2][:: rng.choice([1, -1])]
        elif rng.random() < 0.6:
            root = [element("joint", type="free", **self.drag())]
        else:
            root = [self.joint() for _ in range(rng.integers(0, 4))]
            root += [self.ball()] if rng.random() < 0.3 else []
        turn = [0, 0, 0] if self.is_planar else self.turn()
        return element(
            "body",
            *root,
            *self.contents(self.depth),
            name=self.name(),
            pos=self.point() + 0.3,
            euler=turn,
        )

    def lone_body(self):
        root = element("joint", type="free", **self.drag())
        contents, name = self.contents(0), self.name()
        self.lone = [name, self.sites[-1]]
        return element("body", root, *contents, name=name, pos=self.point() - [1, 0, 0])

    def mocap_body(self):
        contents = self.contents(self.rng.integers(2))
        place = {"pos": np.add(self.point(), [0, 0.2, 0.4]), "euler": self.turn()}
        return element("body", *contents, name=self.name(), mocap="true", **place)

    def drag(self):
        return self.some(0.5, armature=self.rng.uniform(0, 1), damping=self.rng.uniform(0, 1))
