# The data sets of sdmkit.catalog. docs/catalog.md describes the fields.
# A file's address is its data set's url followed by its path, and its checksum is a SHA-256.
datasets:
  nceas:
    title: 226 anonymised species in six regions, with records, background and independent surveys
    citation: >-
      Elith, J. et al. (2020). Presence-only and presence-absence data for comparing species
      distribution modeling methods. Biodiversity Informatics 15: 69-80. From the R package disdat.
    license: GPL-3.0-or-later
    regions:
      AWT: {crs: "EPSG:28355", groups: {birds: [bird], plants: [plant]}}
      CAN: {crs: "EPSG:4008", categorical: [ontveg], groups: {birds: [bird]}}
      NSW:
        crs: "EPSG:4326"
        categorical: [vegsys]
        groups: {bats: [ba], birds: [db, nb], plants: [ot, ou, rt, ru], reptiles: [sr]}
      NZ: {crs: "EPSG:27200", groups: {plants: [plant]}}
      SA: {crs: "EPSG:4326", groups: {plants: [plant]}}
      SWI: {crs: "EPSG:21781", groups: {trees: [tree]}}
    url: https://raw.githubusercontent.com/rspatial/disdat/d0bbc328a46aaf5ba70793f4450dfdd8424abeef/inst/extdata/
    files:
      AWTtest_env_bird.rds: "3d20606dfd54f1c0092c96993b7d16d452ae7f0e62e50c7c3f1ba5490d2d31b7"
      AWTtest_env_plant.rds: "60ffc85f4b7569a6e9430b68b2cff3479b8892886cd00158e1843c92b690a6c2"
      AWTtest_pa_bird.rds: "60198f6f5d07c9a288b4a76c32744bd121b5f09828a90b12b3f9024b3af64179"
      AWTtest_pa_plant.rds: "39df9bf775b76b6736ed600cdbbb835263cbaaf53c3412e3beb96046f196c261"
      AWTtrain_bg.rds: "d118e2861ab060e1cfb569f21c23348fb760b1b2aa3b92b56b08ee29dd5a00b4"
      AWTtrain_po.rds: "ac28f21d848749ff7511bfa505d7e9935e714a40af23f7949de2e12311e67421"
      CANtest_env.rds: "58ec4f9a954ab096144669a485d58a84129f8f98adac50e20a4db13c5d44430d"
      CANtest_pa.rds: "77185bc1b9f073ef4fa524b43fab74030f77b16a4e95ff45d34b97eab8c61799"
      CANtrain_bg.rds: "9618c6d9829f66ac9b6334fcc7c077bfdc64cf8cac2851b4518fca5666c1739a"
      CANtrain_po.rds: "04ac2b4c66f570f30e327fe9a28ae04e153da9d918daa59dfb63e132f292e3c5"
      NSWtest_env_ba.rds: "74f87872d165b13abf7924649d261408fa9460e75e627297c410a3e8b5917594"
      NSWtest_env_db.rds: "e9da74fa8a249bd68f8888d473270721c9839ffb371f4b0ea7a9ce2b42297e2e"
      NSWtest_env_nb.rds: "bb47eac96ab73483f13d0a64a75f415bbc6ffcc621c36ee04a77f914646cf629"
      NSWtest_env_ot.rds: "aadc1a907581fc6080b4f31f2a868c2b57b6951d73b32dac3ff0708415052b69"
      NSWtest_env_ou.rds: "7ed98fe58f85ceb10b5643756fca2be8a548cb8a0983e3baaaf5696543aadbd8"
      NSWtest_env_rt.rds: "a40c9600ae248fa7ba5e4b9e5c776207d849509bdd85775fa2d51a5d8b29d6b8"
      NSWtest_env_ru.rds: "1f0a2d03e33d665072e87c81a528a58baee801366e4cab168967e171759afd9a"
      NSWtest_env_sr.rds: "91c4f76bbea61cb5a5757b74dc4f3fbfdee711214deb7a5e03f1316d69cbc5a7"
      NSWtest_pa_ba.rds: "41dd9ec3f4563fdfeb89ed2f1b10e5da85e4a164f5659590ea4c82cd8e78c019"
      NSWtest_pa_db.rds: "40a55a3c522bf28889434fc93208ab3b00a36f1c9471c6cb15da23e5f149cf76"
      NSWtest_pa_nb.rds: "7586f1f1d539dd2939722c5947d22da33b6a61318ccf4c90a679149aad877df6"
      NSWtest_pa_ot.rds: "2dd6454a5d18dd7c73e765590e191e83d89fe89e8b4c5b1a30d045cd65b114ba"
      NSWtest_pa_ou.rds: "b34c79639b51dae9fb03d0d1cedbaaa33e899e017b4dbc0593a8873d7aede320"
      NSWtest_pa_rt.rds: "0a9d4c6900b539fbab1eb6c5f19f034ee3e0d46b71f3469dfa8466e6a66a840f"
      NSWtest_pa_ru.rds: "0d3236741aec20aa9e2e176505759d39bc9350b007ff2f1e17dbbe6017a975c5"
      NSWtest_pa_sr.rds: "65a3456ac8c5ca693c2f7f559baadd7a41a94526e32150bccdcf0bae71041663"
      NSWtrain_bg.rds: "35757490cfcea6ce28b2f51b103d6f6f2af12ff5aa03ab94f8681992056a8ec5"
      NSWtrain_po.rds: "46e49b001d0f6d9dc1a4c52dad088858ebe9f942ae245eb0aad6451445f5867f"
      NZtest_env.rds: "de56108accc34e1f8a04cd6f6ff346253d6c0274b06e4e1ec6c9471f30514047"
      NZtest_pa.rds: "165b24ba67c9f39105037570bf6af9a3778e65082766dba352f5b3823505d6bd"
      NZtrain_bg.rds: "455f4c15d295f2908f0b7361065f39402c8d62dd5ca6f5b2c4fbd382d710bc72"
      NZtrain_po.rds: "aabdd50a712ff177c5c012059977f797acf167120e401b7c81b5c797a32a4778"
      SAtest_env.rds: "4113463bb7cd149309d21160ac42afe1519875cb308cc8cbe1e7f6e0960640da"
      SAtest_pa.rds: "fbcdc7e3289eb32620ee750b00a3ba14237f53a125fd1d4fe14aa549b0055a45"
      SAtrain_bg.rds: "8bf8f6cd37da6d08e613b86545251aa66917f2679f25133aa5fec8e380c2e9c8"
      SAtrain_po.rds: "e08daad01cb7d2533d73a5d07fbfabec0e9cc5d79a2670fa68da4aa6b73e4965"
      SWItest_env.rds: "41bdd98bd05320bcfe492ac086aca5abc2cc9d8e1ecac0df916e87f7acd4a4de"
      SWItest_pa.rds: "e86dc39d7ffb5d2022a3a6bb3304e8bcf202db4e1d8e63d65006ae798702e8f6"
      SWItrain_bg.rds: "f3aabb428c9aacef4c2e928cbfabd0de666606062b87d5aee73d74b3b7f99630"
      SWItrain_po.rds: "a0bc74ed36fe1db01d8b62b8a70d7f2bb3f8020b3c3e3025312c0b27a5299f6b"
      borders/awt.gpkg: "7d26ca7e670faa24571ff77e7c4b2ffc806e26f91a07fa63a16f14946d7d27ea"
      borders/can.gpkg: "a5fdae85b8b47d086c4d3c0f3180ca32683c0b16548eaf9868e28a53a6af49cd"
      borders/nsw.gpkg: "0910e18e8ce246e350b6c9cdcbad173e766c1fe99a000abface3a18473f8a550"
      borders/nz.gpkg: "4cf7557398773f35755f6c0dc2b90af7d2ffeedfb56ab7260eb24480f102466a"
      borders/sa.gpkg: "436a1213e12ffc31da1d4fedbb60029d8e73f625702e0c101681a1630464eddf"
      borders/swi.gpkg: "99d2c2aee67536b4abd6c4f121a35ee09282a10844e139381c5a15fd41a56a54"

  norway-grassland:
    title: Semi-natural grassland in Østfold, with 13 layers at 500 m and independent surveys
    citation: From the R package MIAmaxent.
    license: MIT
    # The files declare no CRS. Their coordinates fall on Østfold in UTM zone 33 north.
    crs: "EPSG:32633"
    categorical: [geoberg, geolmja1, lcucor1, lcutilt4, terslpps15]
    records: occurrence_PO.csv
    surveys: occurrence_PA.csv
    name: grassland
    cube: ["EV_continuous/*.asc", "EV_categorical/*.asc"]
    url: https://raw.githubusercontent.com/julienvollering/MIAmaxent/f518a7255fd678216bb3619740730777fbf916d4/inst/extdata/
    files:
      EV_categorical/geoberg.asc: "7c7bc5a8bae3a31d88cfaa1bd3e70f428f1921a33f4eed4ce805f027a737a78a"
      EV_categorical/geolmja1.asc: "e05877784a94497cd40494b2ee8d97eefe3368c612526076be1f326a6de580c9"
      EV_categorical/lcucor1.asc: "88887fdc7dc083f105d79d834efed4d6b81861e6472ba463be2899d5a8d04842"
      EV_categorical/lcutilt4.asc: "5d49cfe29cf7d301b8d4d2f6c10065fc2adee0a1ece900870401843689b03db1"
      EV_categorical/terslpps15.asc: "d86abb4c53e3a9af9ffadd36b8ba6f6fc3f0c25dc64fa919dca0a62c20a942a2"
      EV_continuous/pca1.asc: "670e1e93fadd3b74e25ec2df4d53b87283638cd09bf14096a12561045f3493d8"
      EV_continuous/prbygall.asc: "ac0eb96112da035429fea044e8c6542995655d22045d61acb034ade176114a95"
      EV_continuous/prtilany.asc: "fde29be6654eb85ab1696d999058de9a440b42ed2af83f7422c902cf01293546"
      EV_continuous/teraspif.asc: "883ee366e708ca4b503705cfacc8d0319546640d9437aaf427a2a106bf80ed74"
      EV_continuous/terdem.asc: "ae3298f96a432a2d522f79aa4c312e002a913a54b349fafe8ff020b1833f90b3"
      EV_continuous/terslpdg.asc: "fadffc958a1af292c8b661ddfcbb6a61c2abffec7ca7f61c0d708da39d8bdc6f"
      EV_continuous/tersolrade.asc: "b320360c3bbe531cda4519150796f6d5d61610a36db901877b74de52e95d06b9"
      EV_continuous/tertpi09.asc: "1ebae8d2f602685cd4d382076c1b882d8444db10aeea17f81265893b11b63990"
      occurrence_PA.csv: "4be77cc175eeb06c04b8e523c3bee59224d42f593934db0287ae2989c853c610"
      occurrence_PO.csv: "880aecacda9b560e3006be2f76646c854799a0d35727a71aeea79e4f80369c59"

  new-caledonia:
    title: Five Cryptocarya trees in the north of New Caledonia, with three layers
    citation: Ibanez et al. (2014). From the R package SSDM.
    license: GPL-3.0-or-later
    crs: "EPSG:4326"
    categorical: [SUBSTRATE]
    records: Occurrences.csv
    cube: "*.tif"
    url: https://raw.githubusercontent.com/sylvainschmitt/SSDM/2157d1d2639e873aaa2fe90c2439fbd46960a015/inst/extdata/
    files:
      Occurrences.csv: "e9583f81fc4ddcd754b8be6e3609b1ff32bfbe1c927bf937acca2a1da75d521e"
      RAINFALL.tif: "db0496840db5fcd21ceabd1009ebd9a992f5d36536631b292ce0f3292b63589b"
      SUBSTRATE.tif: "d850111368ee5894d4eb86ca642b80f0721aa125d09977c2fdc8c841fc1f4226"
      TEMPERATURE.tif: "4b8ef29be3d98004a3891f2c05845240c48a5ce6f753cd236712ae6fd52f0ba1"

  world-mammals:
    title: Six mammals on a 3° world grid, with present and future climate
    citation: From the R package biomod2 (Thuiller, W. et al.).
    license: GPL-3.0-only
    crs: "EPSG:4326"
    # One table gives both, so these surveys are no independent test of these records.
    records: species/mammals_table.csv
    surveys: species/mammals_table.csv
    cube: bioclim/current/bioclim_table.csv
    future: bioclim/future/bioclim_table_future.csv
    url: https://raw.githubusercontent.com/biomodhub/biomod2/12610e5df957d13f86ad1c672e0cbdec0d93f4b0/inst/external/
    files:
      bioclim/current/bioclim_table.csv: "e3ddd99c3ce0cd7654f8b80204565f0249e9960c4c753359432b0a3ae46bb994"
      bioclim/future/bioclim_table_future.csv: "660a210d19c72af8aa3483ef067a505c66f16ce41628e7518226d8802d5b075d"
      species/mammals_table.csv: "607c03b1491e125a8665ebb13ebafe6941aee1daf4555950333f535e9386d918"

  chelsa-costa-rica:
    title: 19 bioclimatic layers of Costa Rica for 1981-2010
    citation: CHELSA version 2.1, cropped by the authors of DeepMaxent.
    license: MIT (the repository that holds the cropped layers)
    crs: "EPSG:4326"
    cube:
      bio1: CHELSA_bio1_1981-2010_V.2.1.tif
      bio2: CHELSA_bio2_1981-2010_V.2.1.tif
      bio3: CHELSA_bio3_1981-2010_V.2.1.tif
      bio4: CHELSA_bio4_1981-2010_V.2.1.tif
      bio5: CHELSA_bio5_1981-2010_V.2.1.tif
      bio6: CHELSA_bio6_1981-2010_V.2.1.tif
      bio7: CHELSA_bio7_1981-2010_V.2.1.tif
      bio8: CHELSA_bio8_1981-2010_V.2.1.tif
      bio9: CHELSA_bio9_1981-2010_V.2.1.tif
      bio10: CHELSA_bio10_1981-2010_V.2.1.tif
      bio11: CHELSA_bio11_1981-2010_V.2.1.tif
      bio12: CHELSA_bio12_1981-2010_V.2.1.tif
      bio13: CHELSA_bio13_1981-2010_V.2.1.tif
      bio14: CHELSA_bio14_1981-2010_V.2.1.tif
      bio15: CHELSA_bio15_1981-2010_V.2.1.tif
      bio16: CHELSA_bio16_1981-2010_V.2.1.tif
      bio17: CHELSA_bio17_1981-2010_V.2.1.tif
      bio18: CHELSA_bio18_1981-2010_V.2.1.tif
      bio19: CHELSA_bio19_1981-2010_V.2.1.tif
    url: https://raw.githubusercontent.com/RYCKEWAERT/deepmaxent/3587ad743b3c1898f61ac1c1c5f8b2884b750db4/data/tutorial/cropped_rasters/
    files:
      CHELSA_bio10_1981-2010_V.2.1.tif: "e1e00c5838ec522d57b1736f9c3018b422d8e0d6b5139934b764a9f39c2be809"
      CHELSA_bio11_1981-2010_V.2.1.tif: "93cde73d8548a4043502ea6fb2b63e48633c2dbd70acfa5a9ccd76d1c5dd12a6"
      CHELSA_bio12_1981-2010_V.2.1.tif: "48b307a83f6076855052516441c272842a3cd37223369dfd2a1236a4f3278d13"
      CHELSA_bio13_1981-2010_V.2.1.tif: "5155ba661cbd7494181aa324b8ab83b33addb48de466748a60d795b3063e2440"
      CHELSA_bio14_1981-2010_V.2.1.tif: "4e091a647cdccb416b3e8011bf4bd982b69acc902ecaf7d3ce9deea91f7b4aec"
      CHELSA_bio15_1981-2010_V.2.1.tif: "2b454a5b97b57b778edd33d2c87cb7e705a0a85b108e75c915524d651eab6b6c"
      CHELSA_bio16_1981-2010_V.2.1.tif: "22a5cd45cbe2c67e0d21aad455c19ccba8c7b3706aef51c55f20eae7fe5fcca2"
      CHELSA_bio17_1981-2010_V.2.1.tif: "a26d2f4b6259faf40d1b22e8bce56fa1f584cf5f16752678b27af681d0b6395f"
      CHELSA_bio18_1981-2010_V.2.1.tif: "26134e76d77813fd5cf0f4fd563f6562bf61d8289b8795066ab54cd2403e27c6"
      CHELSA_bio19_1981-2010_V.2.1.tif: "613279c032946a64d6c0b6ee33d4b8ad3ce161eef047ca42035984f0e7a20151"
      CHELSA_bio1_1981-2010_V.2.1.tif: "833557bcac4ea0f477106e3a8da585fc833b367f3f171078cb318c43cbc38e19"
      CHELSA_bio2_1981-2010_V.2.1.tif: "06bb09e3370865dde57b3e753230b92811e5f161a4a0f7ee4fd478ce99e674bc"
      CHELSA_bio3_1981-2010_V.2.1.tif: "f015d1179e6b92b983e0b867bd76dcfd9ba665c9229af8b2e5a2816cdcae8a0a"
      CHELSA_bio4_1981-2010_V.2.1.tif: "8c5ec06b3cafa707e18851bff98b68f168be66cc65d3c279c798de23352fe261"
      CHELSA_bio5_1981-2010_V.2.1.tif: "d391a26cac948ebe5956d43cda51ba8ee4287e6d3d16e709efaa0997078c130f"
      CHELSA_bio6_1981-2010_V.2.1.tif: "87cf5d876501eed754ad896adc4d4d3d187a8b716f1f0c7ba79535a24d7a12c6"
      CHELSA_bio7_1981-2010_V.2.1.tif: "c199125077ae8c69e27e9bbbf9a4b25a2f4355ce4fcaae681c572e11414e8876"
      CHELSA_bio8_1981-2010_V.2.1.tif: "5352873eefbecaa36c2624ca9dfbbf528a6f26ff9e3d68e588aa5cf9a38f0ffa"
      CHELSA_bio9_1981-2010_V.2.1.tif: "a4b3d351c05f55e7c398e008c45d12d1af75057875128ff385c72a4dcdfb3a19"

  past-climate:
    title: World climate and biomes at five past times, an example that is not meant for research
    citation: A subset of Beyer et al. (2020). From the R package pastclim.
    license: CC-BY-4.0
    crs: "EPSG:4326"
    categorical: [biome]
    cube: example_climate_v1.3.0.nc
    url: https://raw.githubusercontent.com/EvolEcolGroup/pastclim/cfc3d92e1b0b182e1f1599b7f8b23e9ce5b3d5be/inst/extdata/
    files:
      example_climate_v1.3.0.nc: "505f8f30f553a288aede109037bd70c1f5738759951244de3dafe0b62ec938d6"
