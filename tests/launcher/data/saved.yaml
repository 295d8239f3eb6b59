# Example CPU: 2 packages, 2 NUMA nodes, 1 L3 cache, 4 cores, 6 CPUs; 5 CPUs allowed
format_version: 1
topology: |
  <?xml version="1.0" encoding="UTF-8"?>
  <!DOCTYPE topology SYSTEM "hwloc2.dtd">
  <topology version="2.0">
   <object type="Machine" os_index="0" cpuset="0x3,0x0,0x1b" complete_cpuset="0x3,0x0,0x1b" nodeset="0x2,0x81" complete_nodeset="0x2,0x81" allowed_cpuset="0x1,0x0,0x1b" allowed_nodeset="0x2,0x1">
    <info name="CPUModel" value="Example CPU"/>
    <object type="Package" os_index="0" cpuset="0x3,0x0,0x3" complete_cpuset="0x3,0x0,0x3" nodeset="0x2,0x0" complete_nodeset="0x2,0x0">
     <object type="Group" cpuset="0x3,0x0,0x3" complete_cpuset="0x3,0x0,0x3" nodeset="0x2,0x0" complete_nodeset="0x2,0x0">
      <object type="NUMANode" os_index="33" local_memory="1073741824" cpuset="0x3,0x0,0x3" complete_cpuset="0x3,0x0,0x3" nodeset="0x2,0x0" complete_nodeset="0x2,0x0"/>
      <object type="L3Cache" cache_size="8388608" depth="3" cache_type="0" cpuset="0x3,0x0,0x3" complete_cpuset="0x3,0x0,0x3" nodeset="0x2,0x0" complete_nodeset="0x2,0x0">
       <object type="Core" cpuset="0x1,0x0,0x1" complete_cpuset="0x1,0x0,0x1" nodeset="0x2,0x0" complete_nodeset="0x2,0x0">
        <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x2,0x0" complete_nodeset="0x2,0x0"/>
        <object type="PU" os_index="64" cpuset="0x1,0x0,0x0" complete_cpuset="0x1,0x0,0x0" nodeset="0x2,0x0" complete_nodeset="0x2,0x0"/>
       </object>
       <object type="Core" cpuset="0x2,0x0,0x2" complete_cpuset="0x2,0x0,0x2" nodeset="0x2,0x0" complete_nodeset="0x2,0x0">
        <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2,0x0" complete_nodeset="0x2,0x0"/>
        <object type="PU" os_index="65" cpuset="0x2,0x0,0x0" complete_cpuset="0x2,0x0,0x0" nodeset="0x2,0x0" complete_nodeset="0x2,0x0"/>
       </object>
      </object>
     </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x18" complete_cpuset="0x18" nodeset="0x80" complete_nodeset="0x80">
     <object type="Group" cpuset="0x18" complete_cpuset="0x18" nodeset="0x80" complete_nodeset="0x80">
      <object type="NUMANode" os_index="7" local_memory="1073741824" cpuset="0x18" complete_cpuset="0x18" nodeset="0x80" complete_nodeset="0x80"/>
      <object type="Core" cpuset="0x8" complete_cpuset="0x8" nodeset="0x80" complete_nodeset="0x80">
       <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x80" complete_nodeset="0x80"/>
      </object>
      <object type="Core" cpuset="0x10" complete_cpuset="0x10" nodeset="0x80" complete_nodeset="0x80">
       <object type="PU" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x80" complete_nodeset="0x80"/>
      </object>
     </object>
    </object>
    <object type="Group" cpuset="0x0" complete_cpuset="0x0" nodeset="0x1" complete_nodeset="0x1">
     <object type="NUMANode" os_index="0" local_memory="1073741824" cpuset="0x0" complete_cpuset="0x0" nodeset="0x1" complete_nodeset="0x1"/>
    </object>
   </object>
  </topology>
