# Scores as the two papers print them, in per cent: one for each subject, then the mean.
# A list of one is the mean alone. Some printed means differ from their subjects' mean.

labels:
  source: the HypBrain paper, Tables 1 and 5
  protocol: nsd-labels
  rows:
    HypBrain:
      map: [37.0, 34.5, 39.8, 34.2, 36.4]
      auc: [92.8, 92.5, 93.9, 92.1, 92.9]
      hamming: [2.6, 2.6, 2.6, 2.7, 2.6]
    EucBrain:
      map: [27.8, 26.8, 30.5, 26.3, 27.9]
      auc: [91.6, 91.6, 92.6, 91.2, 91.7]
      hamming: [2.6, 2.7, 2.6, 2.7, 2.7]
    CLIP-MUSED:
      map: [25.8]
      auc: [87.7]
      hamming: [3.0]
    EMB:
      map: [22.0]
      auc: [82.5]
      hamming: [3.5]
    SMODEL-ViT:
      map: [15.6]
      auc: [75.5]
      hamming: [3.8]
    SMODEL-CNN:
      map: [15.0]
      auc: [76.7]
      hamming: [3.9]

retrieval:
  source: the HypBrain paper, Tables 2, 6 and 7; its rows from MindEye on are single-subject models
  protocol: nsd
  varies: data.backbone
  rows:
    Janus-Pro, HypBrain:
      brain_to_image_top1: [90.2, 89.4, 91.5, 80.2, 87.8]
      image_to_brain_top1: [89.0, 88.4, 92.7, 79.7, 87.4]
    Janus-Pro, EucBrain:
      brain_to_image_top1: [83.1, 81.6, 78.1, 69.6, 78.1]
      image_to_brain_top1: [81.3, 76.4, 72.6, 67.1, 74.4]
    BLIP-2, HypBrain:
      brain_to_image_top1: [88.1, 84.4, 89.5, 79.2, 85.3]
      image_to_brain_top1: [85.8, 85.5, 89.3, 79.2, 84.9]
    BLIP-2, EucBrain:
      brain_to_image_top1: [87.0, 86.1, 82.7, 75.8, 82.9]
      image_to_brain_top1: [77.0, 72.8, 69.9, 64.3, 71.0]
    CLIP L/14, HypBrain:
      brain_to_image_top1: [78.7, 76.8, 80.5, 69.7, 76.2]
      image_to_brain_top1: [79.6, 74.0, 81.5, 69.9, 76.3]
    CLIP L/14, EucBrain:
      brain_to_image_top1: [70.6, 65.6, 57.3, 55.6, 62.3]
      image_to_brain_top1: [77.4, 74.1, 67.2, 63.1, 70.5]
    MindEye with its diffusion prior:
      brain_to_image_top1: [97.2, 97.1, 90.7, 89.4, 93.6]
      image_to_brain_top1: [94.7, 93.9, 85.7, 85.9, 90.1]
    Lite-Mind:
      brain_to_image_top1: [94.6, 94.1, 80.5, 81.7, 87.7]
      image_to_brain_top1: [97.4, 98.2, 86.3, 82.3, 91.1]
    MindEye's backbone and projector:
      brain_to_image_top1: [88.8, null, null, null, null]
      image_to_brain_top1: [84.9, null, null, null, null]
    Brain-Diffuser:
      brain_to_image_top1: [21.1]
      image_to_brain_top1: [30.3]
    Mind Reader:
      brain_to_image_top1: [11.0, null, null, null, null]
      image_to_brain_top1: [49.0, null, null, null, null]

retrieval-ablations:
  source: the HypBrain paper, Table 3
  protocol: nsd
  rows:
    HypBrain:
      brain_to_image_top1: [87.8]
      image_to_brain_top1: [87.4]
    MLP only:
      brain_to_image_top1: [85.7]
      image_to_brain_top1: [84.5]
    no entailment:
      brain_to_image_top1: [87.1]
      image_to_brain_top1: [87.3]
    curvature 1:
      brain_to_image_top1: [87.7]
      image_to_brain_top1: [87.3]
    curvature 2:
      brain_to_image_top1: [87.7]
      image_to_brain_top1: [83.4]
    curvature 3:
      brain_to_image_top1: [86.7]
      image_to_brain_top1: [83.2]

label-ablations:
  source: the HypBrain paper, Table 3
  protocol: nsd-labels
  rows:
    HypBrain:
      map: [36.4]
      auc: [92.9]
      hamming: [2.6]
    MLP only:
      map: [32.2]
      auc: [91.1]
      hamming: [2.6]
    curvature 1:
      map: [33.2]
      auc: [91.5]
      hamming: [2.7]
    curvature 2:
      map: [31.0]
      auc: [91.3]
      hamming: [2.9]
    curvature 3:
      map: [24.8]
      auc: [89.3]
      hamming: [2.9]

methods-within:
  source: the BRENA paper, Table 1
  protocol: things-within
  rows:
    BRENA:
      brain_to_image_top1: [61.0, 56.0, 56.5, 57.0, 46.5, 56.5, 58.5, 75.0, 50.0, 65.0, 58.2]
      brain_to_image_top5: [87.0, 81.5, 87.5, 84.5, 74.5, 87.0, 86.0, 91.5, 80.0, 92.0, 85.1]
    UBP:
      brain_to_image_top1: [41.2, 51.2, 51.2, 51.1, 42.2, 57.5, 49.0, 58.6, 45.1, 61.5, 50.9]
      brain_to_image_top5: [70.5, 80.9, 82.0, 76.9, 72.8, 83.5, 79.9, 85.8, 76.2, 88.2, 79.7]
    VE-SDN:
      brain_to_image_top1: [32.6, 34.4, 38.7, 39.8, 29.4, 34.5, 34.5, 49.3, 39.0, 39.8, 37.2]
      brain_to_image_top5: [63.7, 69.9, 73.5, 72.0, 58.6, 68.8, 68.3, 79.8, 69.6, 75.3, 69.9]
    ATM-S:
      brain_to_image_top1: [25.6, 22.0, 25.0, 31.4, 12.9, 21.3, 30.5, 38.8, 34.4, 29.1, 28.5]
      brain_to_image_top5: [60.4, 54.5, 62.4, 60.9, 43.0, 51.1, 61.5, 72.0, 51.5, 63.5, 60.4]
    NICE-GA:
      brain_to_image_top1: [15.2, 13.9, 14.7, 17.6, 9.0, 16.4, 14.9, 20.3, 14.1, 19.6, 15.6]
      brain_to_image_top5: [40.1, 40.1, 42.7, 48.9, 29.7, 44.4, 43.1, 52.1, 39.7, 46.7, 42.8]
    NICE-SA:
      brain_to_image_top1: [13.3, 12.1, 15.3, 15.9, 9.8, 14.2, 17.9, 18.2, 14.4, 16.0, 14.7]
      brain_to_image_top5: [40.2, 36.1, 39.6, 49.0, 34.4, 42.4, 43.6, 50.2, 38.7, 42.8, 41.7]
    NICE:
      brain_to_image_top1: [13.2, 13.5, 14.5, 20.6, 10.1, 16.5, 17.0, 22.9, 15.4, 17.4, 16.1]
      brain_to_image_top5: [39.5, 40.3, 42.7, 52.7, 31.5, 44.0, 42.1, 56.1, 41.6, 45.8, 43.6]
    BraVL:
      brain_to_image_top1: [6.1, 4.9, 5.6, 5.0, 4.0, 6.0, 6.5, 8.8, 4.3, 7.0, 5.8]
      brain_to_image_top5: [17.9, 14.9, 17.4, 15.1, 13.4, 18.2, 20.4, 23.7, 14.0, 19.7, 17.5]

methods-leave-one-out:
  source: the BRENA paper, Table 1
  protocol: things-leave-one-out
  rows:
    BRENA:
      brain_to_image_top1: [15.0, 18.5, 11.0, 18.5, 13.5, 9.5, 13.5, 15.0, 18.0, 24.5, 15.7]
      brain_to_image_top5: [37.5, 47.0, 31.5, 39.5, 35.0, 27.5, 36.0, 40.0, 42.0, 50.0, 38.7]
    UBP:
      brain_to_image_top1: [11.5, 15.5, 9.8, 13.0, 8.8, 11.7, 10.2, 12.2, 15.5, 16.0, 12.4]
      brain_to_image_top5: [29.7, 40.0, 27.0, 32.3, 33.8, 31.0, 23.8, 32.2, 40.5, 43.5, 33.4]
    ATM-S:
      brain_to_image_top1: [10.5, 7.1, 11.9, 14.7, 7.0, 11.1, 16.1, 15.0, 4.9, 20.5, 11.8]
      brain_to_image_top5: [26.8, 24.8, 33.8, 39.4, 23.9, 35.8, 43.5, 40.3, 22.7, 46.5, 33.7]
    NICE-GA:
      brain_to_image_top1: [5.9, 6.4, 5.5, 6.1, 4.7, 6.2, 5.9, 7.3, 4.8, 6.2, 5.9]
      brain_to_image_top5: [21.4, 22.7, 20.1, 21.0, 19.5, 22.5, 19.1, 25.3, 18.3, 26.3, 21.6]
    NICE-SA:
      brain_to_image_top1: [7.0, 6.6, 7.5, 5.4, 6.4, 7.5, 3.8, 8.5, 7.4, 9.8, 7.0]
      brain_to_image_top5: [22.6, 23.2, 23.7, 21.4, 22.2, 22.5, 19.1, 24.4, 22.3, 29.6, 23.1]
    NICE:
      brain_to_image_top1: [7.6, 5.9, 6.0, 6.3, 4.4, 5.6, 5.6, 6.3, 5.7, 8.4, 6.2]
      brain_to_image_top5: [22.8, 20.5, 22.3, 20.7, 18.3, 22.2, 19.7, 22.0, 17.6, 28.3, 21.4]
    BraVL:
      brain_to_image_top1: [2.3, 1.5, 1.4, 1.7, 1.5, 1.8, 2.1, 2.2, 1.6, 2.3, 1.8]
      brain_to_image_top5: [8.0, 6.3, 5.9, 6.7, 5.6, 7.2, 8.1, 7.6, 6.4, 8.5, 7.0]

backbones-within:
  source: the BRENA paper, Tables 1 and 2
  protocol: things-within
  varies: data.backbone
  rows:
    IP-Adapter-Plus:
      brain_to_image_top1: [61.0, 56.0, 56.5, 57.0, 46.5, 56.5, 58.5, 75.0, 50.0, 65.0, 58.2]
      brain_to_image_top5: [87.0, 81.5, 87.5, 84.5, 74.5, 87.0, 86.0, 91.5, 80.0, 92.0, 85.1]
    CLIP B/16:
      brain_to_image_top1: [30.0, 20.0, 23.5, 31.5, 21.5, 32.5, 32.0, 32.0, 25.5, 34.0, 28.25]
      brain_to_image_top5: [54.5, 53.0, 54.5, 58.0, 41.5, 58.0, 64.0, 65.5, 46.5, 56.5, 55.25]
    CLIP B/32:
      brain_to_image_top1: [35.5, 24.5, 33.5, 33.5, 25.5, 35.0, 37.5, 35.0, 27.0, 35.5, 32.6]
      brain_to_image_top5: [67.0, 58.0, 63.5, 64.0, 52.0, 67.0, 67.5, 76.5, 53.5, 73.5, 64.25]
    CLIP L/14:
      brain_to_image_top1: [20.5, 14.0, 19.5, 25.5, 14.5, 17.5, 20.5, 22.0, 15.5, 20.5, 19.0]
      brain_to_image_top5: [48.0, 35.5, 44.5, 55.5, 32.5, 48.0, 50.5, 56.5, 35.0, 58.5, 46.45]
    DINO B/16:
      brain_to_image_top1: [45.0, 27.5, 48.0, 48.0, 28.0, 51.5, 42.5, 57.0, 28.0, 42.0, 41.45]
      brain_to_image_top5: [85.0, 63.5, 76.5, 78.5, 56.5, 78.5, 74.5, 84.5, 61.0, 81.0, 73.45]
    DINOv2 B/14:
      brain_to_image_top1: [37.0, 31.5, 42.0, 44.5, 32.0, 39.5, 47.0, 54.0, 33.5, 52.0, 40.4]
      brain_to_image_top5: [72.5, 64.5, 76.5, 72.0, 57.0, 67.5, 78.5, 78.5, 63.5, 79.0, 70.0]
    BLIP-Diffusion:
      brain_to_image_top1: [32.0, 30.0, 35.5, 37.0, 30.0, 35.5, 32.0, 44.5, 34.5, 42.0, 34.3]
      brain_to_image_top5: [58.5, 54.0, 68.0, 69.0, 57.5, 65.5, 60.5, 73.5, 60.0, 69.5, 63.85]
    OpenFlamingo:
      brain_to_image_top1: [33.0, 29.5, 31.0, 33.0, 24.0, 28.5, 33.5, 45.5, 31.5, 38.5, 32.6]
      brain_to_image_top5: [62.0, 62.0, 62.0, 68.0, 51.5, 60.0, 67.0, 74.0, 58.5, 69.0, 63.4]

backbones-leave-one-out:
  source: the BRENA paper, Tables 1 and 2
  protocol: things-leave-one-out
  varies: data.backbone
  rows:
    IP-Adapter-Plus:
      brain_to_image_top1: [15.0, 18.5, 11.0, 18.5, 13.5, 9.5, 13.5, 15.0, 18.0, 24.5, 15.7]
      brain_to_image_top5: [37.5, 47.0, 31.5, 39.5, 35.0, 27.5, 36.0, 40.0, 42.0, 50.0, 38.7]
    CLIP B/16:
      brain_to_image_top1: [10.5, 11.0, 8.0, 11.5, 12.0, 11.0, 13.5, 10.0, 12.0, 15.5, 11.5]
      brain_to_image_top5: [27.0, 29.5, 25.5, 33.5, 25.0, 22.0, 32.0, 25.5, 38.5, 37.5, 29.8]
    CLIP B/32:
      brain_to_image_top1: [13.0, 11.5, 9.5, 15.0, 10.0, 10.5, 13.0, 7.5, 11.0, 14.0, 11.6]
      brain_to_image_top5: [34.5, 33.5, 27.5, 34.5, 31.5, 29.5, 30.5, 30.5, 34.0, 33.5, 32.6]
    CLIP L/14:
      brain_to_image_top1: [9.5, 7.5, 7.5, 10.0, 8.5, 8.5, 9.5, 5.0, 9.0, 8.5, 8.35]
      brain_to_image_top5: [27.0, 17.0, 24.0, 28.0, 16.0, 24.5, 30.5, 25.5, 17.0, 29.0, 23.85]
    DINO B/16:
      brain_to_image_top1: [27.0, 17.5, 15.0, 19.0, 19.0, 14.5, 14.0, 17.0, 24.5, 29.0, 19.6]
      brain_to_image_top5: [47.0, 42.0, 38.5, 46.5, 39.5, 35.5, 50.0, 55.5, 46.5, 57.5, 45.15]
    DINOv2 B/14:
      brain_to_image_top1: [18.5, 19.0, 15.0, 18.5, 8.5, 14.5, 15.0, 16.0, 21.0, 18.0, 16.4]
      brain_to_image_top5: [47.0, 42.5, 42.5, 41.5, 36.5, 29.0, 42.0, 40.5, 47.5, 53.5, 42.8]
    BLIP-Diffusion:
      brain_to_image_top1: [8.0, 8.5, 6.5, 8.5, 9.0, 8.0, 9.0, 7.5, 9.5, 9.5, 8.4]
      brain_to_image_top5: [27.0, 29.5, 23.5, 24.5, 20.5, 20.5, 25.0, 30.0, 32.5, 31.5, 26.35]
    OpenFlamingo:
      brain_to_image_top1: [11.0, 11.5, 10.0, 13.5, 7.5, 12.0, 12.5, 16.0, 14.0, 20.0, 12.9]
      brain_to_image_top5: [30.0, 36.5, 19.5, 34.0, 26.5, 18.0, 20.5, 26.5, 34.5, 34.5, 28.7]

sub-features-within:
  source: the BRENA paper, Table 3
  protocol: things-within
  varies: data.tokens
  rows:
    foreground:
      brain_to_image_top1: [52.0, 43.5, 50.5, 43.0, 33.0, 51.0, 52.5, 55.5, 36.0, 57.0, 47.4]
      brain_to_image_top5: [82.5, 75.0, 77.0, 75.5, 62.0, 74.5, 81.5, 83.0, 71.5, 85.5, 76.8]
    background:
      brain_to_image_top1: [35.5, 31.0, 28.5, 29.5, 21.0, 33.5, 27.5, 34.5, 24.0, 33.5, 29.9]
      brain_to_image_top5: [66.0, 57.5, 61.5, 59.0, 50.5, 60.5, 56.0, 65.5, 52.5, 70.5, 59.9]
    rest:
      brain_to_image_top1: [33.5, 29.0, 32.0, 30.0, 25.0, 31.5, 31.0, 35.5, 30.5, 41.0, 31.9]
      brain_to_image_top5: [64.5, 59.0, 63.0, 60.5, 49.5, 65.5, 61.5, 63.0, 61.0, 70.5, 61.3]
    foreground + background:
      brain_to_image_top1: [56.5, 51.0, 55.0, 45.5, 40.5, 57.5, 54.5, 60.0, 45.5, 60.0, 52.6]
      brain_to_image_top5: [84.5, 82.5, 86.0, 77.0, 67.5, 79.5, 85.5, 84.5, 80.5, 86.0, 81.4]
    foreground + rest:
      brain_to_image_top1: [56.5, 50.0, 54.0, 46.5, 37.5, 53.0, 57.5, 58.5, 43.5, 60.5, 51.8]
      brain_to_image_top5: [84.0, 78.0, 81.0, 79.5, 68.0, 82.5, 83.0, 84.5, 80.5, 85.0, 80.3]
    background + rest:
      brain_to_image_top1: [42.0, 37.5, 34.5, 35.5, 27.0, 33.0, 35.0, 43.0, 31.0, 44.5, 36.3]
      brain_to_image_top5: [75.5, 64.5, 65.5, 67.0, 54.5, 68.0, 62.5, 76.5, 61.0, 78.5, 67.4]
    all:
      brain_to_image_top1: [61.0, 56.0, 56.5, 57.0, 46.5, 56.5, 58.5, 75.0, 50.0, 65.0, 58.2]
      brain_to_image_top5: [87.0, 81.5, 87.5, 84.5, 74.5, 87.0, 86.0, 91.5, 80.0, 92.0, 85.1]

sub-features-leave-one-out:
  source: the BRENA paper, Table 3
  protocol: things-leave-one-out
  varies: data.tokens
  rows:
    foreground:
      brain_to_image_top1: [13.0, 12.5, 9.0, 8.0, 8.0, 4.5, 9.0, 10.5, 12.0, 14.0, 10.1]
      brain_to_image_top5: [35.5, 33.5, 21.0, 24.0, 26.5, 17.5, 28.5, 26.5, 29.5, 32.0, 27.5]
    background:
      brain_to_image_top1: [8.5, 10.5, 4.5, 4.5, 5.0, 7.0, 6.0, 7.0, 8.5, 11.0, 7.2]
      brain_to_image_top5: [26.5, 29.5, 19.0, 13.5, 18.5, 18.5, 20.0, 20.0, 27.5, 30.5, 22.4]
    rest:
      brain_to_image_top1: [7.5, 8.0, 3.5, 7.5, 11.5, 4.5, 8.0, 7.5, 10.5, 11.0, 7.9]
      brain_to_image_top5: [26.0, 29.0, 17.5, 19.0, 24.5, 16.5, 31.0, 20.0, 32.0, 31.5, 24.0]
    foreground + background:
      brain_to_image_top1: [12.5, 13.0, 12.0, 9.5, 6.0, 9.5, 10.0, 10.0, 13.0, 13.0, 10.6]
      brain_to_image_top5: [31.0, 32.5, 29.0, 29.0, 24.5, 23.0, 32.0, 26.5, 33.5, 37.0, 29.8]
    foreground + rest:
      brain_to_image_top1: [14.5, 11.0, 6.5, 10.0, 9.5, 6.5, 9.5, 10.0, 11.5, 16.0, 10.3]
      brain_to_image_top5: [35.5, 32.0, 29.0, 33.5, 23.5, 29.5, 31.5, 30.0, 32.0, 34.0, 29.8]
    background + rest:
      brain_to_image_top1: [8.0, 8.5, 4.0, 9.0, 6.0, 5.5, 7.0, 9.0, 12.0, 9.5, 7.7]
      brain_to_image_top5: [20.0, 28.5, 21.0, 22.5, 22.0, 22.0, 24.5, 26.0, 32.0, 26.0, 23.5]
    all:
      brain_to_image_top1: [15.0, 18.5, 11.0, 18.5, 13.5, 9.5, 13.5, 15.0, 18.0, 24.5, 15.7]
      brain_to_image_top5: [37.5, 47.0, 31.5, 39.5, 35.0, 27.5, 36.0, 40.0, 42.0, 50.0, 38.7]

channels-within:
  source: the BRENA paper, Table 4
  protocol: things-within
  varies: data.channels
  rows:
    o:
      brain_to_image_top1: [32.0, 26.5, 32.5, 28.5, 21.5, 29.0, 31.0, 38.5, 34.5, 36.5, 31.1]
      brain_to_image_top5: [66.5, 56.5, 65.0, 60.0, 48.5, 61.5, 63.0, 69.0, 60.5, 71.0, 62.2]
    p:
      brain_to_image_top1: [15.0, 23.5, 24.0, 28.0, 18.0, 24.0, 20.5, 46.0, 18.5, 29.0, 24.7]
      brain_to_image_top5: [39.0, 50.5, 50.0, 56.5, 46.5, 52.5, 43.0, 80.0, 40.5, 61.0, 52.0]
    po:
      brain_to_image_top1: [45.0, 44.0, 45.0, 38.5, 31.0, 40.5, 37.0, 49.0, 29.0, 44.0, 40.3]
      brain_to_image_top5: [73.0, 71.5, 76.5, 71.5, 60.5, 69.5, 65.5, 80.5, 59.0, 73.0, 70.1]
    o+p:
      brain_to_image_top1: [48.5, 41.0, 46.0, 48.0, 33.5, 51.0, 45.5, 67.5, 41.5, 50.0, 47.3]
      brain_to_image_top5: [76.5, 73.5, 79.0, 73.5, 63.5, 83.0, 71.5, 91.0, 71.5, 82.5, 76.6]
    p+po:
      brain_to_image_top1: [45.0, 40.5, 48.0, 43.0, 37.0, 41.0, 38.0, 63.0, 29.0, 51.0, 43.6]
      brain_to_image_top5: [78.5, 71.5, 78.5, 78.0, 65.5, 73.0, 70.5, 88.0, 61.5, 79.0, 74.4]
    o+po:
      brain_to_image_top1: [58.0, 53.0, 54.0, 53.5, 41.0, 58.5, 57.0, 63.0, 51.0, 63.5, 55.3]
      brain_to_image_top5: [90.0, 81.5, 84.0, 85.0, 71.5, 86.5, 86.0, 87.5, 80.5, 88.5, 84.1]
    o+p+po:
      brain_to_image_top1: [61.0, 56.0, 56.5, 57.0, 46.5, 56.5, 58.5, 75.0, 50.0, 65.0, 58.2]
      brain_to_image_top5: [87.0, 81.5, 87.5, 84.5, 74.5, 87.0, 86.0, 91.5, 80.0, 92.0, 85.1]

channels-leave-one-out:
  source: the BRENA paper, Table 4
  protocol: things-leave-one-out
  varies: data.channels
  rows:
    o:
      brain_to_image_top1: [11.5, 7.5, 5.0, 7.0, 4.5, 3.0, 5.5, 9.0, 8.0, 5.0, 6.6]
      brain_to_image_top5: [33.0, 22.0, 15.5, 22.5, 22.0, 13.5, 16.0, 18.5, 23.0, 22.0, 20.8]
    p:
      brain_to_image_top1: [2.0, 6.5, 7.5, 7.0, 5.0, 5.5, 7.0, 6.0, 3.5, 3.0, 5.4]
      brain_to_image_top5: [13.5, 22.0, 20.5, 22.5, 19.0, 17.0, 15.5, 23.0, 18.0, 21.5, 19.3]
    po:
      brain_to_image_top1: [7.0, 9.5, 5.0, 8.5, 4.5, 4.5, 7.0, 6.0, 3.5, 9.5, 6.5]
      brain_to_image_top5: [29.0, 22.5, 20.5, 21.0, 14.5, 14.5, 19.0, 22.5, 19.5, 25.0, 20.8]
    o+p:
      brain_to_image_top1: [9.0, 15.0, 11.5, 15.0, 8.0, 10.0, 10.0, 13.0, 16.0, 15.0, 12.3]
      brain_to_image_top5: [32.5, 36.0, 25.0, 33.5, 26.5, 27.5, 25.5, 32.5, 30.5, 31.5, 31.2]
    p+po:
      brain_to_image_top1: [9.0, 8.5, 9.5, 11.5, 7.5, 4.5, 7.0, 11.0, 7.5, 12.5, 9.2]
      brain_to_image_top5: [25.0, 24.0, 27.5, 28.0, 22.5, 18.5, 27.0, 30.5, 25.5, 29.5, 25.8]
    o+po:
      brain_to_image_top1: [13.5, 12.5, 11.0, 10.5, 9.5, 9.0, 9.0, 12.5, 13.0, 13.0, 11.4]
      brain_to_image_top5: [35.5, 35.0, 26.0, 28.0, 28.5, 23.0, 33.5, 36.5, 30.5, 34.5, 31.1]
    o+p+po:
      brain_to_image_top1: [15.0, 18.5, 11.0, 18.5, 13.5, 9.5, 13.5, 15.0, 18.0, 24.5, 15.7]
      brain_to_image_top5: [37.5, 47.0, 31.5, 39.5, 35.0, 27.5, 36.0, 40.0, 42.0, 50.0, 38.7]
