"""Seeded random MuJoCo models, of all that the lanes engine supports."""

import mujoco
import numpy as np


def element(tag, *children, **attributes):
    text = (f'{k}="{" ".join(map(str, np.ravel(v)))}"' for k, v in attributes.items())
    return f"<{tag} {' '.join(text)}>{''.join(children)}</{tag}>"


class RandomRobot:
    def __init__(self, seed, *, is_planar):
        self.rng, self.is_planar, self.joints = np.random.default_rng(seed), is_planar, []

    def compile(self):
        rng = self.rng
        floor = element(
            "geom", type="plane", size=[9, 9, 1], pos=[0, 0, rng.uniform(-0.2, 0.2)], conaffinity=1,
            **self.surface(),
        )  # fmt: skip
        trees = [self.tree() for _ in range(1 if self.is_planar else rng.integers(1, 3))]
        flags = ("eulerdamp", "refsafe", "gravity", "limit", "clampctrl")
        option = element(
            "option",
            element("flag", **self.some(0.15, **dict.fromkeys(flags, "disable"))),
            integrator=rng.choice(["Euler", "RK4"]),
            timestep=rng.uniform(0.001, 0.01),
            gravity=rng.normal([0, 0, -9]),
            impratio=rng.choice([1, 3]),
            tolerance=0,
        )
        world = element("worldbody", floor, *trees)
        motors = element("actuator", *(self.motor(joint) for joint in 2 * self.joints))
        compiler = element("compiler", angle="radian")
        return mujoco.MjModel.from_xml_string(element("mujoco", compiler, option, world, motors))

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
        return {"condim": rng.choice([1, 3, 3])} | self.some(
            0.4,
            friction=rng.uniform(0.1, 2),
            margin=rng.uniform(0.01, 0.03),
            gap=0.005,
            solref=self.solref(),
            solimp=self.solimp(),
            solmix=rng.uniform(0.1, 3),
            priority=1,
        )

    def geom(self):
        shape = self.rng.choice(["sphere", "capsule", "capsule", "box"])
        return element(
            "geom", type=shape, size=self.rng.uniform(0.03, 0.15, 3), pos=self.point(),
            euler=self.turn(), contype=int(shape != "box"), conaffinity=0, **self.surface(),
        )  # fmt: skip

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
            solreflimit=self.solref(),
            solimplimit=self.solimp(),
        )
        kind = "hinge" if self.is_planar or rng.random() < 0.7 else "slide"
        axis = [0, rng.choice([-1, 1]), 0] if self.is_planar else rng.normal(size=3)
        return element(
            "joint", name=self.joints[-1], type=kind, axis=axis, pos=self.point(),
            armature=rng.uniform(0.01, 0.3), **extras,
        )  # fmt: skip

    def motor(self, joint):
        extras = self.some(0.5, ctrlrange=[-0.7, 0.9], forcerange=[-0.4, 0.6], gainprm=1.7)
        return element("general", joint=joint, gear=self.rng.uniform(-20, 20), **extras)

    def contents(self, depth):
        children = [self.body(depth - 1) for _ in range(self.rng.integers(1, 3) if depth else 0)]
        return [self.geom() for _ in range(self.rng.integers(1, 3))] + children

    def body(self, depth):
        joints = [self.joint() for _ in range(self.rng.choice([0, 1, 1, 2]))]
        return element("body", *joints, *self.contents(depth), pos=self.point(), euler=self.turn())

    def tree(self):
        rng = self.rng
        if self.is_planar:
            root = [
                element("joint", type=kind, axis=axis, pos=self.point(), **self.drag(), ref=0.1)
                for kind, axis in (("slide", "1 0 0"), ("slide", "0 0 1"), ("hinge", "0 1 0"))
            ]
        elif rng.random() < 0.6:
            root = [element("joint", type="free", **self.drag())]
        else:
            root = [self.joint() for _ in range(rng.integers(0, 4))]
        turn = [0, 0, 0] if self.is_planar else self.turn()
        return element("body", *root, *self.contents(2), pos=self.point() + 0.3, euler=turn)

    def drag(self):
        return self.some(0.5, armature=self.rng.uniform(0, 1), damping=self.rng.uniform(0, 1))
