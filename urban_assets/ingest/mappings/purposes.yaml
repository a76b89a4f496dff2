# Words for each purpose in label files, beside its letter and its name. All are model-labelled.
H: at home, return home, go home, residence, sleep, 家, 在家, 回家, 居家, 居住, 住宅
W: working, office, job, workplace, school, education, studying, university, college,
  工作, 上班, 办公, 学习, 上学, 学校
S: shop, shops, grocery, groceries, supermarket, mall, meal, meals, eat, eating, eat out,
  eating out, dining, food, breakfast, lunch, dinner, restaurant, cafe,
  购物, 餐饮, 购物餐饮, 吃饭, 就餐, 用餐, 买菜
T: recreation, entertainment, sightseeing, tourism, culture, cinema, museum, park,
  休闲, 娱乐, 休闲娱乐, 游玩, 旅游
G: sport, gym, exercise, fitness, workout, swimming, 运动, 健身, 体育, 锻炼
M: health, healthcare, hospital, doctor, clinic, dentist, pharmacy, 医疗, 就医, 看病, 医院
O: others, errand, errands, personal business, escort, pick up, drop off, 其他, 其它, 办事, 接送
