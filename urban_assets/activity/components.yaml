# The components of the mixture over visits, which are the stays at neither anchor. These values are
# model-written. survey_priors.yaml replaces those that a travel survey measures, and for those
# fields the values here only initialise the fit in survey.py.
#
# The fields `shares` to `near_work_share` are described in `ComponentPrior` (settings/activity.py).
# no_home_shares   As `shares`, for a non-resident and for a resident with no home anchor.
# overnight_share  The fraction of stays that start or end at midnight.
# revisit_rates    Relative frequency by the fraction of the user's other days that include this
#                  place: 0, under 0.2, under 0.45, under 0.7, and higher.
# employment       Relative frequency for a user with no workplace, for one who is there on this date
#                  or has a day off, and for one who is absent from it on a workday.
# layer_weights    Mixture weights of the layers that locate the stay. `land` takes the codes of the
#                  paper's table A2, and `venue` those of table A1, or `evening` for EVENING_KINDS.
#                  `homes` and `workplaces` are other users', and `anywhere` is any location.

defaults:
  overnight_share: 0.005
  sequences: [48, 6, 9, 8, 1, 1, 10, 1, 6, 10]
  detour_ratios: [28, 18, 27, 22, 5]
  near_work_share: 0.15
  employment: [60, 36, 4]

components:
  # Errors of anchor detection and of positioning, which no survey reports.
  undetected_home:
    activity: H
    shares: [2, 2]
    no_home_shares: [5, 35]
    arrival_hour: [18, 4]
    duration_min: [360, 0.9]
    overnight_share: 0.76
    home_distance_m: [1000, 1.5]
    revisit_rates: [10, 10, 10, 10, 60]
    layer_weights: {land R: 8, venue H: 1, homes: 3, anywhere: 2}
  home_at_distant_tower:
    activity: H
    shares: [10, 11]
    no_home_shares: [0.5, 1]
    arrival_hour: [14, 8]
    duration_min: [90, 1.2]
    overnight_share: 0.25
    home_distance_m: [780, 0.4]
    revisit_rates: [35, 30, 20, 10, 5]
    sequences: [60, 5, 10, 5, 0, 1, 10, 1, 8, 20]
    detour_ratios: [5, 5, 10, 10, 70]
    layer_weights: {land R: 2, homes: 4, anywhere: 4}
  undetected_workplace:
    activity: W
    shares: [4, 1.5]
    no_home_shares: [5, 15]
    arrival_hour: [10, 3.5]
    duration_min: [400, 0.65]
    overnight_share: 0.06
    home_distance_m: [4000, 1.2]
    revisit_rates: [1, 4, 15, 40, 40]
    near_work_share: 0.5
    employment: [75, 10, 15]
    sequences: [70, 2, 10, 2, 2, 1, 9, 1, 3, 6]
    layer_weights: &employment
      {land M: 5, land E: 2, land B: 2, land H: 0.5, venue W: 3, venue S: 1, workplaces: 4, anywhere: 2}
  work_at_distant_tower:
    activity: W
    shares: [3, 0.7]
    no_home_shares: [2, 0]
    arrival_hour: [12, 3.5]
    duration_min: [90, 1.2]
    home_distance_m: [5000, 1.1]
    revisit_rates: [45, 28, 17, 7, 3]
    near_work_share: 0.99
    employment: [0, 90, 10]
    sequences: [10, 15, 2, 15, 40, 5, 2, 5, 6, 4]
    layer_weights: {workplaces: 4, anywhere: 4}
  # A one-day diary cannot tell this from the usual workplace.
  day_at_other_workplace:
    activity: W
    shares: [1.4, 0.07]
    no_home_shares: [2, 2]
    arrival_hour: [9, 1.5]
    duration_min: [480, 0.35]
    home_distance_m: [5000, 1.1]
    revisit_rates: [70, 20, 7, 2, 1]
    employment: [1, 1, 98]
    layer_weights: *employment
  # Surveys count this as travel.
  wait_on_the_way:
    activity: O
    shares: [21, 17]
    no_home_shares: [10, 5]
    arrival_hour: [13.5, 5]
    duration_min: [16, 0.45]
    home_distance_m: [3500, 1.1]
    revisit_rates: [50, 24, 15, 8, 3]
    near_work_share: 0.12
    sequences: [2, 20, 17, 20, 1, 4, 17, 4, 15, 4]
    detour_ratios: [62, 20, 10, 4, 4]
    layer_weights: {land U: 1, venue O: 1, anywhere: 8}

  # The visits that surveys report.
  meeting_or_class:
    activity: W
    shares: [5, 0.5]
    no_home_shares: [3, 3]
    arrival_hour: [13, 3]
    duration_min: [140, 0.9]
    home_distance_m: [5000, 1.1]
    revisit_rates: [65, 22, 8, 3, 2]
    layer_weights: {land M: 5, land E: 3, venue W: 4, workplaces: 3, anywhere: 1}
  morning_shopping:
    activity: S
    shares: [12, 18]
    no_home_shares: [10, 8]
    arrival_hour: [11.3, 1.5]
    duration_min: [50, 0.7]
    home_distance_m: [1500, 1]
    revisit_rates: [58, 28, 10, 3, 1]
    layer_weights: &retail {land B: 8, venue S: 8, anywhere: 2}
  afternoon_shopping:
    activity: S
    shares: [12, 14]
    no_home_shares: [14, 6]
    arrival_hour: [17, 2.5]
    duration_min: [70, 0.7]
    home_distance_m: [3000, 1]
    revisit_rates: [62, 26, 9, 2, 1]
    layer_weights: *retail
  lunch:
    activity: S
    shares: [2, 0.5]
    no_home_shares: [6, 2]
    arrival_hour: [12.7, 0.9]
    duration_min: [42, 0.5]
    home_distance_m: [5000, 1.1]
    revisit_rates: [45, 28, 18, 7, 2]
    near_work_share: 0.7
    employment: [3, 95, 2]
    sequences: [1, 2, 1, 2, 80, 6, 1, 6, 1, 1]
    layer_weights: *retail
  day_outing:
    activity: T
    shares: [3, 10]
    no_home_shares: [17, 5]
    arrival_hour: [13, 2.5]
    duration_min: [150, 0.65]
    home_distance_m: [3500, 1.2]
    revisit_rates: &occasional [60, 27, 10, 2, 1]
    layer_weights: {land T: 7, land S: 1, land B: 0.5, venue T: 7, venue evening: 1, anywhere: 2}
  evening_out:
    activity: T
    shares: [3, 7]
    no_home_shares: [12, 4]
    arrival_hour: [19, 1.8]
    duration_min: [140, 0.55]
    overnight_share: 0.08
    home_distance_m: [3500, 1.2]
    revisit_rates: *occasional
    layer_weights: {land T: 2, land S: 4, land B: 2, venue T: 1.5, venue evening: 7, anywhere: 2}
  morning_exercise:
    activity: G
    shares: [1.5, 2.5]
    no_home_shares: [1, 1]
    arrival_hour: [8.5, 2]
    duration_min: [70, 0.5]
    home_distance_m: [2000, 1]
    revisit_rates: &habitual [38, 32, 22, 6, 2]
    layer_weights: &sport {land S: 7, land T: 1, venue G: 8, anywhere: 1}
  evening_exercise:
    activity: G
    shares: [3, 2.5]
    no_home_shares: [3, 2]
    arrival_hour: [17.5, 2.3]
    duration_min: [75, 0.5]
    home_distance_m: [2200, 1]
    revisit_rates: *habitual
    layer_weights: *sport
  morning_medical:
    activity: M
    shares: [6, 2]
    no_home_shares: [1, 2]
    arrival_hour: [9.5, 1.3]
    duration_min: [110, 0.7]
    home_distance_m: [3000, 1.2]
    revisit_rates: &rare [72, 22, 4, 1, 1]
    layer_weights: &medical {land H: 8, venue M: 8, anywhere: 1}
  afternoon_medical:
    activity: M
    shares: [3, 1]
    no_home_shares: [1, 1]
    arrival_hour: [15, 2]
    duration_min: [80, 0.7]
    home_distance_m: [3000, 1.2]
    revisit_rates: *rare
    layer_weights: *medical
  errand:
    activity: O
    shares: [17, 8]
    no_home_shares: [8, 5]
    arrival_hour: [11, 2]
    duration_min: [70, 0.9]
    home_distance_m: [4000, 1]
    revisit_rates: [65, 24, 8, 2, 1]
    layer_weights: {land U: 3, land M: 1, land B: 1, venue O: 4, workplaces: 3, anywhere: 4}
  day_visit:
    activity: O
    shares: [7, 12]
    no_home_shares: [4, 3]
    arrival_hour: [11.5, 2]
    duration_min: [330, 0.5]
    home_distance_m: [4000, 1.2]
    revisit_rates: &social [60, 26, 10, 3, 1]
    layer_weights: &residential {land R: 6, venue O: 1, homes: 5, anywhere: 3}
  evening_visit:
    activity: O
    shares: [13, 16]
    no_home_shares: [4, 2]
    arrival_hour: [17, 2.2]
    duration_min: [150, 0.6]
    overnight_share: 0.1
    home_distance_m: [3000, 1.2]
    revisit_rates: *social
    layer_weights: *residential
  drop_off:
    activity: O
    shares: [12, 4]
    no_home_shares: [3, 2]
    arrival_hour: [13, 4]
    duration_min: [24, 0.5]
    home_distance_m: [2000, 1.1]
    revisit_rates: [52, 24, 13, 7, 4]
    layer_weights: {land E: 2, land U: 1, venue O: 2, homes: 2, anywhere: 6}
