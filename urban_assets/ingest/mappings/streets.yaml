# The classes of street. All are model-labelled.
# modes: w to walk, b to bike and d to drive, unless a tag says otherwise
# speed_kmh: the limit where none is given
# osm: the values of OpenStreetMap's `highway`, and of Geofabrik's `fclass`
# pattern: the normalised class names of other layers. The first entry that matches is used.
- class: null
  modes: ""
  speed_kmh: 0
  osm: proposed construction abandoned disused razed planned platform raceway rest_area services no
  pattern: ferry|rail(way|road)|subway|proposed|planned|铁路|轮渡
- class: motorway
  modes: d
  speed_kmh: 90
  osm: motorway
  pattern: motorway|freeway|expressway|interstate|autobahn|autopista|autovia|autoroute|高速|快速
- {class: motorway, modes: d, speed_kmh: 50, osm: motorway_link, pattern: ^ramp$}
- {class: primary, modes: wbd, speed_kmh: 70, osm: trunk, pattern: trunk|国道}
- class: primary
  modes: wbd
  speed_kmh: 50
  osm: primary primary_link trunk_link
  pattern: primary|(?<!minor)arterial|highway|^aroad|主干|省道
- class: secondary
  modes: wbd
  speed_kmh: 50
  osm: secondary secondary_link
  pattern: secondary|arterial|^broad|次干|县道
- {class: tertiary, modes: wbd, speed_kmh: 40, osm: tertiary tertiary_link, pattern: collector}
- {class: path, modes: wb, speed_kmh: 15, osm: cycleway path, pattern: cycle|bike|greenway|自行车}
- class: path
  modes: w
  speed_kmh: 5
  osm: footway pedestrian steps corridor elevator bridleway
  pattern: foot|path|trail|pedestrian|walk|steps|stair|步行|人行
- class: path
  modes: wb
  speed_kmh: 15
  osm: track track_grade1 track_grade2 track_grade3 track_grade4 track_grade5
- {class: service, modes: "", speed_kmh: 30, osm: busway bus_guideway}
- {class: service, modes: wbd, speed_kmh: 15, osm: service, pattern: alley|driveway|parking}
- {class: local, modes: wbd, speed_kmh: 10, osm: living_street}
- {class: local, modes: wbd, speed_kmh: 30, osm: residential unclassified road, pattern: .*}
