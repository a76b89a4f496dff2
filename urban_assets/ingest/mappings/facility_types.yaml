# Facilities that are narrower than their built-in kind of place: a school is not any `education`.
# A category of that kind counts if it has one of `words` and none of `except`. Model-labelled.
school:
  words: school, escuela, colegio, 学校, 中学, 小学
  except: >
    driving, flight, language, music, dance, dancing, swim, law, medical, trade, nursery, prep,
    成人, 职业
kindergarten: {words: "kindergarten, preschool, nursery school, daycare, childcare, child care, 幼儿园"}
university: {words: "university, college, universidad, 大学, 院校, 学院"}
hospital: {words: "hospital, 医院"}
clinic: {words: "clinic, doctor, physician, medical center, health center, health centre,
  urgent care, clinica, consultorio, 诊所, 门诊, 卫生院"}
supermarket: {words: "supermarket, hypermarket, grocery, supermercado, 超市"}
park:
  words: park, recreation ground, village green, green urban area, parque, 公园
  except: dog, animal
community centre: {words: "community centre, community center"}
