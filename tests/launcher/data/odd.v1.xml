<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc.dtd">
<!-- Made up: sparse numbers, CPU 2 offline, CPU 65 and node 7 outside the cpuset. -->
<topology>
  <object type="Machine" os_index="0" cpuset="0x00000003,,0x0000001f" online_cpuset="0x00000003,,0x0000001b" allowed_cpuset="0x00000001,,0x0000001f" allowed_nodeset="0xf...f,0x00000001">
    <object type="Socket" os_index="0" cpuset="0x00000003,,0x00000003">
      <info name="CPUModel" value="Example  CPU"/>
      <object type="NUMANode" os_index="33" cpuset="0x00000003,,0x00000003" local_memory="1073741824">
        <object type="Cache" depth="3" cache_size="8388608" cpuset="0x00000003,,0x00000003">
          <object type="Core" os_index="0" cpuset="0x00000001,,0x00000001">
            <object type="PU" os_index="0" cpuset="0x00000001"/>
            <object type="PU" os_index="64" cpuset="0x00000001,,0x0"/>
          </object>
          <object type="Core" os_index="1" cpuset="0x00000002,,0x00000002">
            <object type="PU" os_index="1" cpuset="0x00000002"/>
            <object type="PU" os_index="65" cpuset="0x00000002,,0x0"/>
          </object>
        </object>
      </object>
    </object>
    <object type="Socket" os_index="1" cpuset="0x0000001c">
      <object type="NUMANode" os_index="7" cpuset="0x0000001c" local_memory="1073741824">
        <object type="Core" os_index="0" cpuset="0x0000000c">
          <object type="PU" os_index="2" cpuset="0x00000004"/>
          <object type="PU" os_index="3" cpuset="0x00000008"/>
        </object>
        <object type="PU" os_index="4" cpuset="0x00000010"/>
      </object>
    </object>
    <object type="NUMANode" os_index="0" cpuset="0x0" local_memory="1073741824"/>
  </object>
</topology>
