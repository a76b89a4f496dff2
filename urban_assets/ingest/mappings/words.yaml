# Words that name a kind of place, as in Foursquare, OpenStreetMap, Geofabrik and AMap's English.
# The phrase that ends last in a category decides, and then the longest: "College Gym" is a gym.
# Case, accents, punctuation, "and" and a plural s do not count. A ^phrase must be the whole name.
home: >
  ^R, residential, residence, residential building, ^home, home private, housing, ^house, dwelling,
  apartment, condo, flats, villa, bungalow, detached, semidetached house, ^terrace, dormitory,
  residence hall, fraternity, sorority, assisted living, nursing home, retirement home,
  trailer park, hotel, motel, hostel, inn, resort, lodging, lodge, guest house, guesthouse,
  boarding house, chalet, cabin, bed and breakfast, vacation rental, accommodation,
  accommodation service, hotel pool, mountain hut, alpine hut, ^commercial house,
  commercial house related, residencial, vivienda, urban fabric, single family, multi family,
  multifamily, rv park, assisted living service
shop: >
  ^B, commercial, commerce, retail, retailer, shop, store, shopping, shop and service, mall, market,
  shopping plaza, marketplace, supermarket, hypermarket, grocery, grocer, greengrocer, convenience,
  boutique, outlet, kiosk, newsagent, newsstand, bookstore, bookshop, drugstore, drugstore pharmacy,
  chemist, butcher, fishmonger, bakery, confectionery, confectionary, deli, bodega, florist, dealer,
  dealership, sales, supply, garden center, garden centre, stationery, stationary, optician,
  clothes, clothing, shoes, jewelry, jeweller, cosmetics, furniture, hardware, doityourself, toys,
  electronics, appliance, hifi, mobile phone, beverages, alcohol, gift, books, ^computer, ^bicycle,
  ^car, ^motorcycle, ^video, ^music, ^hobby, ^pet, ^outdoor, ^fish, ^general, dispensary,
  restaurant, food, food court, food truck, food service, fast food, dining, dining and drinking,
  eatery, diner, bistro, brasserie, buffet, canteen, cafeteria, cafe, caf, coffee, coffeehouse,
  tea room, tea house, joint, steakhouse, noodle, pizzeria, pizza, sandwich, salad, soup, snack,
  taco, burrito, breakfast, dessert, ice cream, icecream, creperie, friterie, taverna, trattoria,
  seafood, gastropub, juice bar, cuisine, churrascaria, shawarma, kebab, poke, poutine,
  commercial street, restaurante, supermercado, tienda, comercio, comercial, meatball, pastelaria,
  kofte, dhaba, chaat, dosa, takoyaki, trade house
nightlife: >
  bar, pub, biergarten, beer garden, brewery, winery, distillery, cidery, meadery, lounge,
  speakeasy, nightlife, nightclub, night club, disco, dance club, salsa club, strip club, stripclub,
  karaoke, ktv, casino, gambling, pachinko, gaming cafe, internet cafe, vr cafe, social club,
  club house, ballroom, sauna, bath house, public bath, chess room, night market, ^drink
service: >
  service, bank, credit union, atm, currency exchange, bureau de change, finance, financial, salon,
  barber, barbershop, hairdresser, beauty, spa, massage, tattoo, piercing, laundry, laundromat,
  dry cleaner, dry cleaning, tailor, locksmith, repair, car wash, auto garage, auto workshop,
  gas station, gas station garage, filling station, fuel, charging station, rental, rental car,
  travel agency, travel agent, ticket office, tour provider, photography, storage, veterinary,
  veterinarian, veterinary hospital, pet clinic, funeral, funeral home, notary, lawyer, attorney,
  contractor, astrologer, psychic, lottery, banco, fuel station, energy station, inspection station,
  veterinary station, insurance company, securities company, finance company, automobile,
  landscaping, weight loss, photo finishing, telecom office
work: >
  ^M, office, offices and industry, industry, industrial, industrial park, business park, factory,
  manufacture, manufacturing, private units, manufacturer, works, plant, warehouse, depot,
  logistics, distribution center, quarry, company, enterprise, corporate, business,
  business and professional services, professional, agency, firm, startup, coworking,
  conference room, meeting room, laboratory, ^studio, design studio, film studio, recording studio,
  art studio, radio station, tv station, publisher, publishing, government, governmental,
  public building, capitol, city hall, town hall, townhall, courthouse, embassy, consulate,
  organization, institution, association, authority, non profit, oficina, archives, social group,
  ^court, traffic management station
education: >
  ^E, education, educational, school, college, university, campus, academy, kindergarten, preschool,
  daycare, childcare, child care service, classroom, student center, research, research institute,
  research institution, training institution, college lab, tutoring, escuela, colegio, universidad,
  research station, science and education cultural place
sight: >
  ^T, sightseeing, attraction, tourism, tourist, viewpoint, view point, view spot, lookout, scenery,
  scenic
museum: museum, exhibit, exhibition, planetarium, observatory, museo
gallery: >
  gallery, public art, street art, artwork, sculpture, sculpture garden, arts centre, arts center,
  cultural, culture
library: library, biblioteca
heritage: >
  historic, heritage, monument, landmark, memorial, castle, palace, fort, ruins, archaeological,
  lighthouse, windmill
zoo: zoo, zoo exhibit, aquarium
park: >
  park, garden, dog run, picnic, leisure, recreation ground, village green, ^common,
  outdoors and recreation, great outdoors, green urban area, landmarks and outdoors, parque
plaza: plaza, square
playground: playground, play area
waterside: beach, bathing area, waterfront, hot spring, marina
campsite: campground, camp site, campsite, camping, caravan site
outing: >
  event, event space, fair, festival, parade, convention, conference, convention center,
  wedding hall, events venue, community center, community centre, summer camp, roof deck, fountain
theatre: >
  theater, theatre, amphitheater, opera, auditorium, performing arts, comedy club, circus, teatro
cinema: cinema, movie theater, drive in theater, multiplex, cine
music: concert, music venue, jazz club, rock club, piano bar, jazz, blues
amusement: >
  entertainment, arcade, amusement, amusement park, theme park, water park, escape room,
  escape game, laser tag, go kart track, pool hall, pool room, billiards, game center,
  theme park ride attraction
stadium: stadium, arena, racetrack, race track, racecourse, raceway, estadio
sport: >
  ^S, sport, sports and recreation, recreation, rec center, athletic, climbing, bowling, ski,
  ski trail, surf spot, dive spot, rafting, skydiving, paintball, gun range, shooting, fishing,
  stable, horse riding, ski resort
gym: >
  gym, gymnasium, fitness, fitness station, yoga, pilates, dojo, martial arts, taekwondo, boxing,
  gymnastics, dance, cycle studio, gimnasio
pool: pool, swimming, swim school, natatorium
pitch: >
  pitch, field, court, track, diamond, tennis, badminton, squash, soccer, football, rugby, cricket,
  baseball, basketball, volleyball, hockey
rink: rink, skating, skate park, curling
golf: golf
trail: trail, hiking
medical: >
  ^H, health, healthcare, health care, health and medicine, medical, medical service, hospital,
  clinic, doctor, doctor's office, dentist, dentist's office, dental, physician, surgeon, surgery,
  emergency room, emergency center, urgent care, health care service, mental health office, hospice,
  rehab, therapist, therapy, physiotherapist, psychologist, psychiatrist, chiropractor, optometrist,
  acupuncturist, healer, nutritionist, blood donation, disease prevention,
  disease prevention institution, clinica, clinico, salud, consultorio, urgencia, dialisis,
  vacunatorio, medico, blood bank, rehabilitation, ophthalmologist
pharmacy: pharmacy, farmacia, medical supplies
nature: >
  lake, river, island, mountain, hill, volcano, waterfall, cave, bay, nature reserve,
  nature preserve, farm, vineyard, ^field
open_land: >
  ^U, ^other, other land, open space, water, reservoir, pond, basin, canal, wetland, forest, wood,
  scrub, heath, grass, grassland, meadow, green space, greenfield, brownfield, farmland, farmyard,
  orchard, allotments, agriculture, agricultural, pasture, vacant, ^construction, landfill,
  bare rock, ^sand, forestry, husbandry, breeding base, planting base, cultivation base
civic: >
  place of worship, church, cathedral, chapel, mosque, synagogue, temple, shrine, monastery,
  kingdom hall, prayer room, spiritual center, religious, ^christian, ^christian catholic,
  ^christian protestant, ^jewish, ^muslim, ^buddhist, ^hindu, cemetery, graveyard, grave yard,
  crematorium, police, fire station, prison, military, post office, animal shelter, social facility,
  recycling, waste facility, wastewater plant, water works, power plant, substation, utility,
  public facility, voting booth, tourist information, community and government, iglesia,
  police station, polling place, funeral facilities, fire fighting organization, emergency shelter
transport: >
  transport, transportation, transportation service, transit, travel, station, terminal, airport,
  airport lounge, airport service, travel lounge, aerodrome, airfield, heliport, plane, baggage,
  railway, rail, train, subway, metro, tram, platform, bus, taxi, ferry, cable car, cruise, port,
  harbour, pier, parking, car park, park and ride, garage, road, highway, bridge, tunnel,
  intersection, toll, toll plaza, rest area, service area, truck stop, border crossing, bike share,
  departure lounge
nothing: >
  ^building, ^structure, non residential, ^yes, ^city, ^town, ^village, ^county, ^state, ^country,
  neighborhood, states and municipalities, moving target, line queue, ^tree, ^well, bench, toilet,
  bathroom, drinking water, waste basket, waste disposal, post box, telephone, public phone,
  vending, ^information, signpost, ^shelter, ^clock, ^bbq, slipway, flowerbed, outdoor seating,
  bicycle parking, motorcycle parking, parking entrance, parking space, bicycle rental, car sharing,
  road furniture, place name, address, indoor facilities, pass facilities, warning sign,
  traffic light, city center, ^gate
