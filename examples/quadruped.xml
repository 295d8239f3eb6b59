<mujoco model="table dog">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <geom contype="1" conaffinity="0" density="600"/>
    <joint axis="0 1 0" range="-60 60" damping="0.2" armature="0.01" frictionloss="0.05"/>
    <position kp="25" kv="0.5" forcerange="-8 8"/>
    <default class="thigh"><geom type="capsule" size="0.025" fromto="0 0 0 -0.08 0 -0.12"/></default>
    <default class="shin"><geom type="capsule" size="0.02" fromto="0 0 0 0.08 0 -0.12"/></default>
  </default>
  <asset><hfield name="ground" nrow="64" ncol="64" size="8 8 0.04 0.1"/></asset>
  <worldbody>
    <light pos="0 0 3"/>
    <geom name="floor" type="hfield" hfield="ground" conaffinity="1" priority="1"/>
    <body name="trunk" pos="0 0 0.3">
      <freejoint/>
      <geom type="box" size="0.2 0.09 0.04"/>
      <body pos="0.17 0.12 0"><joint name="front_left_hip"/><geom class="thigh"/>
        <body pos="-0.08 0 -0.12"><joint name="front_left_knee"/><geom class="shin"/></body>
      </body>
      <body pos="0.17 -0.12 0"><joint name="front_right_hip"/><geom class="thigh"/>
        <body pos="-0.08 0 -0.12"><joint name="front_right_knee"/><geom class="shin"/></body>
      </body>
      <body pos="-0.17 0.12 0"><joint name="back_left_hip"/><geom class="thigh"/>
        <body pos="-0.08 0 -0.12"><joint name="back_left_knee"/><geom class="shin"/></body>
      </body>
      <body pos="-0.17 -0.12 0"><joint name="back_right_hip"/><geom class="thigh"/>
        <body pos="-0.08 0 -0.12"><joint name="back_right_knee"/><geom class="shin"/></body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_hip"/><position joint="front_left_knee"/>
    <position joint="front_right_hip"/><position joint="front_right_knee"/>
    <position joint="back_left_hip"/><position joint="back_left_knee"/>
    <position joint="back_right_hip"/><position joint="back_right_knee"/>
  </actuator>
</mujoco>
